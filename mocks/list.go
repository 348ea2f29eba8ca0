package mocks

import "strings"

func each[In, Out any](items []In, convert func(In) Out) []Out {
	converted := make([]Out, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

func list[T any](items []T, describe func(T) string) string {
	return "[" + strings.Join(each(items, describe), ", ") + "]"
}
