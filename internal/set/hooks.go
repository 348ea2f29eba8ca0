package set

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/davit-k8s/davit/internal/parcel"
	"github.com/davit-k8s/davit/internal/record"
)

const (
	hooksKey     = "hooks.json"
	hooksVersion = 1
)

// Hooks is what a parent says of the hooks of its latest run that succeeded. It is zero if there were none. Nothing in it depends on a Secret's value.
type Hooks struct {
	// Digest is the same for two runs that declare the same hooks, but for the values of Secrets.
	Digest string `json:"digest"`
	// Parcel holds their declarations in the format of a journal. It is nil if that could not be stored.
	Parcel *parcel.Address `json:"parcel,omitempty"`
	// AreOwed is true if a rollback has brought back upgrade hooks, which have not run since.
	AreOwed bool `json:"owed,omitempty"`
}

// storedHooks is version 1 of the format.
type storedHooks struct {
	V int `json:"v"`
	Hooks
}

func (h Hooks) encode() string {
	if h.Digest == "" {
		return ""
	}
	text, _ := json.Marshal(storedHooks{hooksVersion, h}) // It holds nothing that can fail.
	return string(text)
}

func (s Set) decodeHooks(text string) (Hooks, error) {
	if text == "" {
		return Hooks{}, nil
	}
	var in storedHooks
	switch err := json.Unmarshal([]byte(text), &in); {
	case in.V > hooksVersion:
		return Hooks{}, fmt.Errorf("was %w (format %d; this one reads %d)", record.ErrNewer, in.V, hooksVersion)
	case err != nil || in.V != hooksVersion || in.Parcel != nil && !s.HasParcel(*in.Parcel):
		return Hooks{}, errors.New("is damaged; removing it makes the set forget its hooks")
	}
	return in.Hooks, nil
}
