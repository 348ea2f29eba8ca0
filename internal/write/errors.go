package write

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"

	jujuerrors "github.com/juju/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/secret"
	"github.com/davit-k8s/davit/internal/tree"
)

// The kinds of error, which package resources exports under the same names and with the same text.
const (
	ErrConflict  = jujuerrors.ConstError("conflict")
	ErrImmutable = jujuerrors.ConstError("cannot be changed in place")
	ErrHoldsData = jujuerrors.ConstError("holds data")
)

// ConflictError is the detail of [ErrConflict].
type ConflictError struct {
	ID       kube.ID
	Fields   []string // empty when the conflict is about the whole object
	Managers []string
	Reason   string // stands in for the usual wording
}

func (e *ConflictError) Error() string {
	if len(e.Fields) == 0 || e.Reason != "" {
		return e.ID.String() + ": conflict: " + cmp.Or(e.Reason, "another writer changed it since it was read")
	}
	who := cmp.Or(strings.Join(e.Managers, " and "), "another writer")
	return e.ID.String() + ": conflict: " + who + " changed " + someOf(e.Fields) + " since it was read"
}

// Is makes the error [ErrConflict].
func (*ConflictError) Is(target error) bool { return target == ErrConflict }

// Status returns the error as the API server would word it.
func (e *ConflictError) Status() metav1.Status {
	return metav1.Status{Status: metav1.StatusFailure, Code: http.StatusConflict, Reason: metav1.StatusReasonConflict, Message: e.Error()}
}

// ImmutableError is the detail of [ErrImmutable].
type ImmutableError struct {
	ID     kube.ID
	Fields []string
	Detail string // the server's words
	// Destroys says what data would go with the object, if any.
	Destroys string
}

func (e *ImmutableError) Error() string {
	text := e.ID.String() + ": " + cmp.Or(someOf(e.Fields), "it") + " cannot be changed in place"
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

func someOf(fields []string) string {
	const most = 5
	if len(fields) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(fields[:most], ", "), len(fields)-most)
	}
	return strings.Join(fields, ", ")
}

// sanitized returns the server's refusal of a write without the values of those objects that are Secrets.
func sanitized(err error, objects ...tree.Object) error {
	return kube.Scrubbed(err, secret.Scrubber(objects...))
}
