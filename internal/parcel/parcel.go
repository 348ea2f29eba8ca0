// Package parcel cuts what a set stores into Secrets, and joins those again. It is pure.
//
// A parcel may have a share in several namespaces, since the values of a Secret never leave theirs.
package parcel

import (
	"encoding/base64"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/stored"
	"github.com/davit-k8s/davit/internal/tree"
)

const (
	secretType      = stored.Domain + "/parcel"
	setLabel        = stored.Domain + "/parcel-of"
	indexAnnotation = stored.Domain + "/index"
	partKey         = "part"

	// partSize leaves a margin below the 1 MiB that a Secret holds.
	partSize = 1000 << 10
	// mostParts is far above what any run stores, and bounds the reads that a damaged address can cause.
	mostParts = 4096
)

// Address says where the Secrets of a parcel are.
type Address struct {
	// Name is the start of their names, each of which ends in a number from 1.
	Name string `json:"name"`
	// Parts holds their number in each namespace.
	Parts map[string]int `json:"parts"`
}

// Namespaces returns those that have a share, in order.
func (a Address) Namespaces() []string { return slices.Sorted(maps.Keys(a.Parts)) }

// Refs addresses the Secrets in one namespace.
func (a Address) Refs(namespace string) []meta.Ref {
	refs := make([]meta.Ref, min(max(a.Parts[namespace], 0), mostParts))
	for i := range refs {
		refs[i] = meta.MustBuiltin("", "Secret").Ref(namespace, a.Name+"-"+strconv.Itoa(i+1))
	}
	return refs
}

// Parcel is ready to be stored. Its zero value is empty.
type Parcel struct {
	Address
	// Secrets holds the parts by their namespace.
	Secrets map[string][]tree.Object
}

// Index is what the first Secret in each namespace says of the whole parcel.
type Index struct {
	Address
	// Seal is a digest that covers the values of Secrets, so only who may read Secrets may see it.
	Seal string `json:"seal,omitempty"`
}

// Pack cuts each namespace's share into Secrets. An empty share takes one all the same.
func Pack(setID, name, seal string, shares map[string][]byte) Parcel {
	p := Parcel{Address{name, map[string]int{}}, map[string][]tree.Object{}}
	for namespace, share := range shares {
		p.Parts[namespace] = max(1, (len(share)+partSize-1)/partSize)
	}
	index, _ := json.Marshal(Index{p.Address, seal}) // It holds only strings and numbers.
	for namespace, share := range shares {
		for i, ref := range p.Refs(namespace) {
			metadata := tree.Object{"name": ref.Name, "namespace": namespace, "labels": tree.Object{setLabel: setID}}
			if i == 0 {
				metadata["annotations"] = tree.Object{indexAnnotation: string(index)}
			}
			part := base64.StdEncoding.EncodeToString(share[i*partSize : min((i+1)*partSize, len(share))])
			p.Secrets[namespace] = append(p.Secrets[namespace], tree.Object{
				"apiVersion": "v1", "kind": "Secret", "type": secretType, "metadata": metadata, "data": tree.Object{partKey: part},
			})
		}
	}
	return p
}

// Join returns the share that some Secrets hold. Damage shows when that is inflated.
func Join(secrets []tree.Object) (share []byte) {
	for _, secret := range secrets {
		share, _ = base64.StdEncoding.AppendDecode(share, []byte(tree.String(secret, "data", partKey)))
	}
	return share
}

// IndexOf returns the index in a parcel's first Secret. It is zero for any other object.
func IndexOf(secret tree.Object) (index Index) {
	if json.Unmarshal([]byte(tree.Annotation(secret, indexAnnotation)), &index) != nil || tree.Name(secret) != index.Name+"-1" {
		return Index{}
	}
	return index
}

// Selector matches the Secrets of a set's parcels.
func Selector(setID string) string { return setLabel + "=" + setID }

// IsPart reports whether an object is a part of any set's parcel.
func IsPart(obj tree.Object) bool { return tree.Label(obj, setLabel) != "" }

// IsNamedFor reports whether an object has a name that only the parcels with this prefix have.
func IsNamedFor(prefix string, id meta.ID) bool {
	return id.Is("Secret") && strings.HasPrefix(id.Name, prefix)
}
