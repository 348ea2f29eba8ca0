package marks

import (
	"encoding/base64"
	"encoding/json"
	"strings"

	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/davit-k8s/davit/internal/stored"
	"github.com/davit-k8s/davit/internal/tree"
)

// largestRecord bounds, in bytes, what is inflated of one of Helm's records.
const largestRecord = 128 << 20

// RecordedObjects returns the objects that one of Helm's Secrets says its release deploys, as far as they can be read.
func RecordedObjects(secret tree.Object) []tree.Object {
	// Helm puts compressed JSON in base64, and the Secret does so again.
	encoded, _ := base64.StdEncoding.DecodeString(tree.String(secret, "data", "release"))
	packed, _ := base64.StdEncoding.DecodeString(string(encoded))
	plain, err := stored.Inflate(packed, largestRecord)
	var release struct {
		Manifest string `json:"manifest"`
	}
	if err != nil || json.Unmarshal(plain, &release) != nil {
		return nil
	}
	var objects []tree.Object
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(release.Manifest)); ; {
		var obj tree.Object
		if decoder.Decode(&obj) != nil {
			return objects
		}
		if obj != nil {
			objects = append(objects, obj)
		}
	}
}
