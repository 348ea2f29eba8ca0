package rollout

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Mismatch is a container that runs different images on nodes of one platform.
type Mismatch struct {
	Container string `json:"container"`
	// Platform is the nodes' system and architecture, such as "linux/arm64".
	Platform string `json:"platform"`
	// Images has two or more, the one on most nodes first.
	Images []Image `json:"images"`
}

// Image is one digest, with the nodes that run it.
type Image struct {
	// Name is what the first of those nodes calls it.
	Name   string   `json:"name"`
	Digest string   `json:"digest"`
	Nodes  []string `json:"nodes"`
}

// comparison is the containers whose digests should be equal.
type comparison struct {
	container, platform string
	// local is an ID with no repository. It is the digest of the image's
	// configuration, which never equals that of its manifest.
	local bool
}

// Mismatches returns the containers that run different digests on different
// nodes, as after a tag has moved or in the middle of a rollout. Each platform
// has its own digest of an image, so only nodes of one platform are compared,
// and none if the nodes could not be read.
func (s *Snapshot) Mismatches() []Mismatch {
	var found []Mismatch
	for key, byDigest := range s.images() {
		if len(byDigest) < 2 {
			continue
		}
		images := slices.SortedFunc(maps.Values(byDigest), func(a, b Image) int {
			return cmp.Or(len(b.Nodes)-len(a.Nodes), strings.Compare(a.Digest, b.Digest))
		})
		found = append(found, Mismatch{Container: key.container, Platform: key.platform, Images: images})
	}
	slices.SortFunc(found, func(a, b Mismatch) int {
		return cmp.Or(cmp.Compare(a.Container, b.Container), cmp.Compare(a.Platform, b.Platform), cmp.Compare(a.Images[0].Digest, b.Images[0].Digest))
	})
	return found
}

func (s *Snapshot) images() map[comparison]map[string]Image {
	seen := map[comparison]map[string]Image{}
	for _, n := range s.Nodes {
		if n.Object == nil || n.Pod() == nil {
			continue
		}
		platform := platformOf(n.Object)
		for _, c := range containerStatuses(n.Pod().Object) {
			if c.ImageID == "" {
				continue
			}
			digest, key := c.ImageID[strings.LastIndexAny(c.ImageID, "@/")+1:], comparison{c.Name, platform, !strings.Contains(c.ImageID, "@")}
			if seen[key] == nil {
				seen[key] = map[string]Image{}
			}
			image := seen[key][digest]
			seen[key][digest] = Image{Name: cmp.Or(image.Name, c.Image), Digest: digest, Nodes: append(image.Nodes, n.Name)}
		}
	}
	return seen
}

func platformOf(node *corev1.Node) string {
	info := node.Status.NodeInfo
	return cmp.Or(info.OperatingSystem, node.Labels[corev1.LabelOSStable]) + "/" + cmp.Or(info.Architecture, node.Labels[corev1.LabelArchStable])
}
