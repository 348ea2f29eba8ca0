package mocks

import (
	"fmt"
	"slices"
	"strings"

	"go.uber.org/mock/gomock"

	"github.com/davit-k8s/davit/resources"
)

// NewMockResourceWithID returns a mock that answers ID any number of times.
// Any other call must be expected.
func NewMockResourceWithID(ctrl *gomock.Controller, id resources.ID) *MockResource {
	r := NewMockResource(ctrl)
	r.EXPECT().ID().Return(id).AnyTimes()
	return r
}

// HasID matches one resource by its ID. The namespace is compared as the value
// holds it, so it is empty for one that leaves it to an option.
//
// Where a variadic call is given a single matcher that accepts the first
// argument, gomock ignores the others. Use [HasIDs] to say "this and no more".
func HasID(id resources.ID) gomock.Matcher { return idMatcher{id} }

// HasIDs matches a slice of resources, or all the variadic arguments of a call,
// that has exactly these IDs in any order. IDs are compared as by [HasID].
func HasIDs(ids ...resources.ID) gomock.Matcher { return idsMatcher{sorted(ids)} }

type idMatcher struct{ id resources.ID }

func (m idMatcher) Matches(arg any) bool {
	r, ok := arg.(resources.Resource)
	return ok && r.ID() == m.id
}

func (m idMatcher) String() string { return "is " + describe(m.id) }

// Got implements gomock.GotFormatter.
func (idMatcher) Got(arg any) string { return describeArgument(arg) }

type idsMatcher struct{ ids []resources.ID }

// Matches refuses a lone resource, so that gomock goes on to offer the whole list.
func (m idsMatcher) Matches(arg any) bool {
	rs, ok := arg.([]resources.Resource)
	return ok && !slices.Contains(rs, nil) && slices.Equal(sorted(each(rs, resources.Resource.ID)), m.ids)
}

func (m idsMatcher) String() string { return "is, in any order, " + list(m.ids, describe) }

// Got implements gomock.GotFormatter.
func (idsMatcher) Got(arg any) string { return describeArgument(arg) }

func sorted(ids []resources.ID) []resources.ID {
	return slices.SortedFunc(slices.Values(ids), func(a, b resources.ID) int { return strings.Compare(describe(a), describe(b)) })
}

// describe has the group, which ID.String leaves out and an expectation easily forgets.
func describe(id resources.ID) string {
	if id.Group != "" {
		id.Kind += "." + id.Group
	}
	return id.String()
}

// describeArgument names resources by their IDs, so a failure prints no Secret.
func describeArgument(arg any) string {
	switch arg := arg.(type) {
	case resources.Resource:
		return describe(arg.ID())
	case []resources.Resource:
		return list(arg, func(r resources.Resource) string { return describeArgument(r) })
	case []any:
		return list(arg, describeArgument)
	}
	return fmt.Sprintf("%T", arg)
}
