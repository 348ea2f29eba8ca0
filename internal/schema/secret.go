package schema

import (
	"maps"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/davit-k8s/davit/internal/tree"
)

// withoutBadKeys takes the keys that the server would refuse out of a Secret, and
// reports them without their text. Such a key is often a value: to YAML,
// "{password:hunter2}" is one key, which any error about it would repeat.
func withoutBadKeys(secret tree.Object) (tree.Object, []Problem) {
	const message = `has a key that is not valid, which is not shown as it may hold a value; ` +
		`a key has only letters, digits, "-", "_" and ".", and a space follows its colon`
	var problems []Problem
	valid := func(field string, fields tree.Object) (tree.Object, bool) {
		kept := maps.Clone(fields)
		maps.DeleteFunc(kept, func(key string, _ any) bool { return len(validation.IsConfigMapKey(key)) > 0 })
		if len(kept) < len(fields) {
			problems = append(problems, Problem{Field: field, Message: message})
		}
		return kept, len(kept) < len(fields)
	}
	secret, _ = valid("", secret)
	for _, field := range []string{"data", "stringData"} {
		if kept, changed := valid(field, tree.Map(secret, field)); changed {
			secret[field] = kept
		}
	}
	return secret, problems
}
