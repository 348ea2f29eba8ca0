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

// ReleaseOfRecord returns the release whose revision one of Helm's Secrets holds. It is zero for any other object.
func ReleaseOfRecord(secret tree.Object) Release {
	if tree.Label(secret, "owner") != Helm || tree.GVK(secret).Kind != "Secret" {
		return Release{}
	}
	return Release{tree.Namespace(secret), tree.Label(secret, "name")}
}

// IsSuperseded is true for the record of a revision that is no longer deployed.
func IsSuperseded(secret tree.Object) bool { return tree.Label(secret, "status") == "superseded" }

// RetiredOwner is the label owner of a record that Helm no longer sees.
const RetiredOwner = "davit-retired"

// Retired returns a copy of one of Helm's records that Helm does not find, by its name or by its labels.
func Retired(secret tree.Object) tree.Object {
	labels := tree.With(tree.Map(secret, "metadata", "labels"), RetiredOwner, "owner")
	metadata := tree.Object{"namespace": tree.Namespace(secret), "name": RetiredOwner + "." + tree.Name(secret), "labels": labels}
	retired := tree.Object{"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": secret["type"]}
	if data := tree.Map(secret, "data"); len(data) > 0 {
		retired["data"] = data
	}
	return retired
}
