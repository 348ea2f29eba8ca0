package resources

import (
	"errors"
	"fmt"
	"strings"

	jujuerrors "github.com/juju/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/meta"
)

// davit's own kinds of error. Errors also answer errors.Is for NotFound,
// NotValid, NotSupported, Unauthorized, Forbidden and Timeout of github.com/juju/errors.
const (
	// ErrConflict is a write by someone else that cannot be merged, or a field or object that is someone else's. See [ConflictError].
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

func (e *ConflictError) Error() string { return e.internal().Error() }

func (e *ConflictError) internal() *errkind.ConflictError {
	return &errkind.ConflictError{ID: meta.ID(e.ID), Fields: e.Fields, Managers: e.Managers, Reason: e.reason}
}

// Is makes the error [ErrConflict].
func (*ConflictError) Is(target error) bool { return target == ErrConflict }

// Status returns the error as the API server would word it.
func (e *ConflictError) Status() metav1.Status { return e.internal().Status() }

// ImmutableError is the detail of [ErrImmutable]. It is NotValid as well.
type ImmutableError struct {
	ID     ID
	Fields []string
	// DataLoss says what data would be lost if the object were recreated. It is empty when none would.
	DataLoss string
	detail   string // the server's words
}

func (e *ImmutableError) Error() string { return e.internal().Error() }

func (e *ImmutableError) internal() *errkind.ImmutableError {
	return &errkind.ImmutableError{ID: meta.ID(e.ID), Fields: e.Fields, Detail: e.detail, Destroys: e.DataLoss}
}

// Is makes the error [ErrImmutable] and NotValid.
func (*ImmutableError) Is(target error) bool {
	return target == ErrImmutable || target == jujuerrors.NotValid
}

// Status returns the error as the API server would word it.
func (e *ImmutableError) Status() metav1.Status { return e.internal().Status() }

// exported returns an error of the write engine with its detail in this package's own type.
func exported(err error) error {
	if e, ok := errors.AsType[*errkind.ConflictError](err); ok {
		return &detailed{err, &ConflictError{ID: ID(e.ID), Fields: e.Fields, Managers: e.Managers, reason: e.Reason}}
	}
	if e, ok := errors.AsType[*errkind.ImmutableError](err); ok {
		return &detailed{err, &ImmutableError{ID: ID(e.ID), Fields: e.Fields, DataLoss: e.Destroys, detail: e.Detail}}
	}
	return err
}

// detailed is an error that errors.As also finds a detail in.
type detailed struct{ err, detail error }

func (d *detailed) Error() string   { return d.err.Error() }
func (d *detailed) Unwrap() []error { return []error{d.detail, d.err} }

func notValid(format string, args ...any) error { return errkind.NotValid(format, args...) }

// named puts the object, and where it was written down, before an error.
func named(id ID, source Source, err error) error {
	if err == nil {
		return nil
	}
	err = exported(err)
	field, prefix := kube.FaultyField(err), id.String()+": "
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
