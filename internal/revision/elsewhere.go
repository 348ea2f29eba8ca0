package revision

import (
	"compress/gzip"
	"fmt"
	"slices"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/parcel"
	"github.com/davit-k8s/davit/internal/record"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/stored"
)

// This file keeps the values of a Secret in that Secret's own namespace. Each such namespace has content of its own, with just those entries.

func (e Entry) belongsElsewhere(home string) bool {
	return e.Intent != nil && e.ID.Is("Secret") && e.ID.Namespace != home
}

// ParcelOf returns what a revision stores outside the namespace of its set. It is zero if that is nothing.
func ParcelOf(s set.Set, h Header, content Encoded) parcel.Parcel {
	if len(content.Elsewhere) == 0 {
		return parcel.Parcel{}
	}
	shares := make(map[string][]byte, len(content.Elsewhere))
	for namespace, plain := range content.Elsewhere {
		shares[namespace] = stored.Compress(plain, gzip.BestSpeed)
	}
	// The holder tells it from what an earlier set of this name may have left.
	return parcel.Pack(s.ID, fmt.Sprintf("%sv%d.%x", s.ParcelPrefix(), h.Number, record.Digest([]byte(h.Holder))[:3]), "", shares)
}

// fillIn gives the entries that are stored elsewhere their intents.
func (c Content) fillIn(shares map[string][]byte) error {
	found := map[meta.ID]Entry{}
	for namespace, share := range shares {
		plain, _ := stored.Inflate(share, largestContent) // or the entries are missing
		content, _ := decodeContent(plain)
		for _, e := range slices.DeleteFunc(content.Entries, func(e Entry) bool { return e.ID.Namespace != namespace }) {
			found[e.ID] = e
		}
	}
	for i, e := range c.Entries {
		if !e.IsElsewhere {
			continue
		}
		if c.Entries[i] = found[e.ID]; c.Entries[i].Intent == nil {
			return fmt.Errorf("it kept the values of %s in that namespace, and they are gone from there", e.ID)
		}
	}
	return nil
}
