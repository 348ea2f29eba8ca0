package secret

import (
	"encoding/base64"
	"fmt"
	"regexp"

	"github.com/davit-k8s/davit/internal/schema"
	"github.com/davit-k8s/davit/internal/tree"
)

var (
	digestName  = regexp.MustCompile(`(?i)checksum|digest|hash|md5|sha-?\d|secret`)
	digestValue = regexp.MustCompile(`[0-9a-fA-F]{32}`)
)

// ForDisplay returns a copy of one object of any kind with no value of a Secret, and no digest against which a guess could be tried.
func ForDisplay(obj tree.Object) tree.Object {
	if is(obj) {
		for key, value := range tree.Map(obj, "stringData") {
			obj = tree.With(obj, base64.StdEncoding.EncodeToString(fmt.Append(nil, value)), "data", key)
		}
		obj = masked(tree.Without(obj, "stringData"), nil, mask)
	}
	obj = tree.Copy(tree.Without(obj, "metadata", "annotations", schema.LastApplied))
	hideDigests(obj)
	return obj
}

// hideDigests edits the annotations at any depth, since a chart puts the digest of a Secret in the template of its pods.
func hideDigests(value any) {
	switch value := value.(type) {
	case []any:
		for _, entry := range value {
			hideDigests(entry)
		}
	case tree.Object:
		annotations := tree.Map(value, "annotations")
		for name := range annotations {
			if digestName.MatchString(name) && digestValue.MatchString(tree.String(annotations, name)) {
				annotations[name] = mask
			}
		}
		for _, field := range value {
			hideDigests(field)
		}
	}
}
