package resources

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	jujuerrors "github.com/juju/errors"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/secret"
	"github.com/davit-k8s/davit/internal/tree"
)

// davit's own kinds of error. Errors also answer errors.Is for NotFound,
// NotValid, NotSupported, Unauthorized, Forbidden and Timeout of github.com/juju/errors.
const (
	// ErrConflict is a write by someone else that cannot be merged. See [ConflictError].
	ErrConflict = jujuerrors.ConstError("conflict")
	// ErrImmutable is a change that cannot be made in place. See [ImmutableError].
	ErrImmutable = jujuerrors.ConstError("cannot be changed in place")
	// ErrHoldsData is a delete that was not made, or not undone, because of the data that goes with it.
	ErrHoldsData = jujuerrors.ConstError("holds data")
)

// ConflictError is the detail of [ErrConflict]. apierrors.IsConflict is true for it.
type ConflictError struct {
	ID       ID
	Fields   []string // empty when the conflict is about the whole object
	Managers []string // the other writers, where managedFields names them
	reason   string
}

func (e *ConflictError) Error() string { return e.ID.String() + ": " + e.cause() }

func (e *ConflictError) cause() string {
	if len(e.Fields) == 0 {
		return "conflict: " + cmp.Or(e.reason, "another writer changed it since it was read")
	}
	who := "another writer"
	if len(e.Managers) > 0 {
		who = strings.Join(e.Managers, " and ")
	}
	return "conflict: " + who + " changed " + someOf(e.Fields) + " since it was read"
}

// Is makes the error [ErrConflict].
func (*ConflictError) Is(target error) bool { return target == ErrConflict }

// Status returns the error as the API server would word it.
func (e *ConflictError) Status() metav1.Status {
	return metav1.Status{Status: metav1.StatusFailure, Code: http.StatusConflict, Reason: metav1.StatusReasonConflict, Message: e.Error()}
}

// ImmutableError is the detail of [ErrImmutable]. It is NotValid as well.
type ImmutableError struct {
	ID     ID
	Fields []string
	detail string // the server's words
}

func (e *ImmutableError) Error() string { return e.ID.String() + ": " + e.cause() }

func (e *ImmutableError) cause() string {
	text := cmp.Or(someOf(e.Fields), "it") + " cannot be changed in place, only by recreating the object"
	if e.detail != "" {
		text += " (" + e.detail + ")"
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

func notValid(format string, args ...any) error {
	return jujuerrors.WithType(fmt.Errorf(format, args...), jujuerrors.NotValid)
}

// named puts the object, and where it was written down, before an error.
func named(id ID, source Source, err error) error {
	if err == nil {
		return nil
	}
	field, prefix := faultyField(err), id.String()+": "
	if immutable, ok := errors.AsType[*ImmutableError](err); ok && len(immutable.Fields) > 0 {
		field = immutable.Fields[0]
	}
	if strings.HasPrefix(err.Error(), prefix) {
		prefix = ""
	}
	if source != nil && (field != "" || errors.Is(err, jujuerrors.NotValid) || errors.Is(err, jujuerrors.NotSupported)) {
		prefix = source.Locate(field) + ": " + prefix
	}
	return fmt.Errorf("%s%w", prefix, err)
}

var (
	unknownField = regexp.MustCompile(`unknown field "([^"]+)"`)
	// The server quotes a patch that it cannot decode, or the object that results, in full.
	quotedPatch = regexp.MustCompile(`(?s)^.*?patch: Invalid value: "(?:[^"\\]|\\.)*": `)
)

// faultyField returns the first field that the server's refusal names.
func faultyField(err error) string {
	status := kube.StatusOf(err)
	if match := unknownField.FindStringSubmatch(status.Message); match != nil {
		return match[1]
	}
	if causes := status.Details.Causes; len(causes) > 0 && causes[0].Field != "patch" {
		return causes[0].Field
	}
	return ""
}

// sanitized rebuilds the server's refusal of a write without the objects that
// it quotes and without Secret values, so that no way of unwrapping finds them.
func sanitized(err error, objects ...tree.Object) error {
	status := kube.StatusOf(err)
	if status.Code == 0 {
		return err
	}
	scrub := secret.Scrubber(objects...)
	details := *status.Details
	details.Causes = slices.DeleteFunc(slices.Clone(details.Causes), func(c metav1.StatusCause) bool { return c.Field == "patch" })
	for i := range details.Causes {
		details.Causes[i].Message = scrub(details.Causes[i].Message)
	}
	status.Details, status.Message = &details, scrub(quotedPatch.ReplaceAllString(status.Message, ""))
	return kube.Classify(&apierrors.StatusError{ErrStatus: status})
}
