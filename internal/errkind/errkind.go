// Package errkind defines the kinds of error that davit returns, and their details. It is pure.
package errkind

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"

	jujuerrors "github.com/juju/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/meta"
)

// The kinds of error, which the public packages export under the same names and with the same text.
const (
	ErrConflict   = jujuerrors.ConstError("conflict")
	ErrImmutable  = jujuerrors.ConstError("cannot be changed in place")
	ErrHoldsData  = jujuerrors.ConstError("holds data")
	ErrStale      = jujuerrors.ConstError("the plan is stale")
	ErrBusy       = jujuerrors.ConstError("another run of the set is under way")
	ErrInProgress = jujuerrors.ConstError("the run is in progress")
)

// ConflictError is the detail of [ErrConflict].
type ConflictError struct {
	ID       meta.ID
	Fields   []string // empty when the conflict is about the whole object
	Managers []string
	Reason   string // stands in for the usual wording
}

func (e *ConflictError) Error() string {
	if len(e.Fields) == 0 || e.Reason != "" {
		return e.ID.String() + ": conflict: " + cmp.Or(e.Reason, "another writer changed it since it was read")
	}
	who := cmp.Or(strings.Join(e.Managers, " and "), "another writer")
	return e.ID.String() + ": conflict: " + who + " changed " + SomeOf(e.Fields) + " since it was read"
}

// Is makes the error [ErrConflict].
func (*ConflictError) Is(target error) bool { return target == ErrConflict }

// Status returns the error as the API server would word it.
func (e *ConflictError) Status() metav1.Status {
	return metav1.Status{Status: metav1.StatusFailure, Code: http.StatusConflict, Reason: metav1.StatusReasonConflict, Message: e.Error()}
}

// ImmutableError is the detail of [ErrImmutable].
type ImmutableError struct {
	ID     meta.ID
	Fields []string
	Detail string // the server's words
	// Destroys says what data would go with the object, if any.
	Destroys string
}

func (e *ImmutableError) Error() string {
	text := e.ID.String() + ": " + cmp.Or(SomeOf(e.Fields), "it") + " cannot be changed in place"
	if e.Destroys == "" {
		text += ", only by recreating the object"
	}
	if e.Detail != "" {
		text += " (" + e.Detail + ")"
	}
	if e.Destroys != "" {
		text += "; deleting the object would destroy " + e.Destroys
	}
	return text
}

// Is makes the error [ErrImmutable] and NotValid.
func (*ImmutableError) Is(target error) bool {
	return target == ErrImmutable || target == jujuerrors.NotValid
}

// Status returns the error as the API server would word it.
func (e *ImmutableError) Status() metav1.Status {
	return metav1.Status{Status: metav1.StatusFailure, Code: http.StatusUnprocessableEntity, Reason: metav1.StatusReasonInvalid, Message: e.Error()}
}

// KeptError says why a delete, or the undo of a create, has left its object in place.
type KeptError struct{ Why string }

func (e *KeptError) Error() string { return "not deleted, since " + e.Why }

// SomeOf lists a few names for a message, and counts the rest.
func SomeOf(fields []string) string {
	const most = 5
	if len(fields) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(fields[:most], ", "), len(fields)-most)
	}
	return strings.Join(fields, ", ")
}

// NotValid returns an error of juju's kind NotValid.
func NotValid(format string, args ...any) error {
	return jujuerrors.WithType(fmt.Errorf(format, args...), jujuerrors.NotValid)
}

// NotSupported returns an error of juju's kind NotSupported.
func NotSupported(format string, args ...any) error {
	return jujuerrors.WithType(fmt.Errorf(format, args...), jujuerrors.NotSupported)
}

// NotFound returns an error of juju's kind NotFound.
func NotFound(format string, args ...any) error {
	return jujuerrors.WithType(fmt.Errorf(format, args...), jujuerrors.NotFound)
}

// Reworded returns an error with the text of wording. errors.Is and errors.As find both errors in it.
func Reworded(wording, err error) error { return &reworded{wording, err} }

type reworded struct{ wording, err error }

func (r *reworded) Error() string   { return r.wording.Error() }
func (r *reworded) Unwrap() []error { return []error{r.wording, r.err} }
