package mocks

import (
	"fmt"
	"reflect"
	"slices"

	"go.uber.org/mock/gomock"
)

// HasOptions matches the options of a call if they include each of want, in any
// order and among any others. It stands for all of them, as the call's last
// argument. Options of several types need the interface named:
//
//	mocks.HasOptions(applier.Wait(true))
//	mocks.HasOptions[applier.Option](applier.Set("shop"), applier.Wait(true))
//
// It does not notice that a later option overrides a wanted one; for that,
// resolve them in a DoAndReturn. An option with a callback is not comparable,
// and never matches.
func HasOptions[Option any](want ...Option) gomock.Matcher {
	return optionsMatcher{each(want, func(option Option) any { return option })}
}

type optionsMatcher struct{ want []any }

func (m optionsMatcher) Matches(arg any) bool {
	got, ok := elements(arg)
	missing := func(want any) bool { return !reflect.ValueOf(want).Comparable() || !slices.Contains(got, want) }
	return ok && !slices.ContainsFunc(m.want, missing)
}

func (m optionsMatcher) String() string { return "has the options " + list(m.want, describeOption) }

// Got implements gomock.GotFormatter.
func (optionsMatcher) Got(arg any) string {
	if got, ok := elements(arg); ok {
		return list(got, describeOption)
	}
	return describeOption(arg)
}

// elements opens a slice of any type of option.
func elements(arg any) ([]any, bool) {
	slice := reflect.ValueOf(arg)
	if slice.Kind() != reflect.Slice {
		return nil, false
	}
	items := make([]any, slice.Len())
	for i := range items {
		items[i] = slice.Index(i).Interface()
	}
	return items, true
}

// describeOption has the type, without which most options print as "true".
func describeOption(option any) string { return fmt.Sprintf("%T(%v)", option, option) }
