package secret

import (
	"encoding/base64"
	"fmt"
	"regexp"
	"strconv"
	"strings"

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
	obj, _ = MaskDigests(tree.Without(obj, "metadata", "annotations", schema.LastApplied), nil)
	return obj
}

// MaskDigests is [Mask] for the digests in two versions of an object of any kind. It returns copies.
func MaskDigests(before, after tree.Object) (tree.Object, tree.Object) {
	hidden := func(obj, other tree.Object, changed string) tree.Object {
		others := map[string]string{}
		editDigests(other, "", func(path, digest string) string {
			others[path] = digest
			return digest
		})
		copied := tree.Copy(obj)
		editDigests(copied, "", func(path, digest string) string {
			if other == nil || others[path] == digest {
				return mask
			}
			return changed
		})
		return copied
	}
	return hidden(before, after, mask+" (before)"), hidden(after, before, mask+" (after)")
}

// ReplaceDigests returns a copy of the value at a path of an object, with another text in the place of each digest.
func ReplaceDigests(value any, path string, replace func(path, digest string) string) any {
	holder := tree.Copy(tree.Object{path: value})
	editDigests(holder, "", replace)
	return holder[path]
}

// editDigests looks at annotations at any depth, since a chart puts the digest of a Secret in the template of its pods.
// It writes only where replace returns another text.
func editDigests(value any, path string, replace func(path, digest string) string) {
	switch value := value.(type) {
	case []any:
		for i, entry := range value {
			editDigests(entry, path+"["+strconv.Itoa(i)+"]", replace)
		}
	case tree.Object:
		for name, field := range value {
			switch field := field.(type) {
			case []any, tree.Object:
				editDigests(field, path+"."+name, replace)
			case string:
				if !isDigest(path+"."+name, field) {
					continue
				}
				if text := replace(path+"."+name, field); text != field {
					value[name] = text
				}
			}
		}
	}
}

func isDigest(path, text string) bool {
	_, name, isAnnotation := strings.Cut(path, ".annotations")
	return isAnnotation && digestName.MatchString(name) && digestValue.MatchString(text)
}
