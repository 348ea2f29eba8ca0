package rollout

import (
	"fmt"
	"strings"

	jujuerrors "github.com/juju/errors"

	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/status"
)

const (
	// ErrPaused is a canary that has paused, or was paused already. See [PausedError].
	ErrPaused = jujuerrors.ConstError("paused")
	// ErrNoCanary is a workload with no canary in progress. It is not NotFound,
	// which means that the workload is absent.
	ErrNoCanary = jujuerrors.ConstError("no canary is in progress")
	// ErrNotContained is a change that would reach more than a canary's nodes or unit. It is NotValid as well.
	ErrNotContained = jujuerrors.ConstError("a canary cannot contain this change")
	// ErrOthersDiffer is the [ErrNotContained] that [ApplyOthers] would get past.
	ErrOthersDiffer = jujuerrors.ConstError("other objects differ too")
	// ErrNeedsHooks is a canary that has had a [BeforeUnit] or an [AfterUnit] which this call lacks.
	// Give it the hook, or [SkipHooks]. It is NotValid as well.
	ErrNeedsHooks = jujuerrors.ConstError("the canary has hooks that were not given")
)

// PausedError is the detail of [ErrPaused].
type PausedError struct {
	ID resources.ID
	// Reason and Message are those of [Canary]. A second pause does not change them.
	Reason, Message string
	// Causes holds the failures of pods, if it was this call that paused on them.
	Causes []status.Cause
}

func (e *PausedError) Error() string {
	return fmt.Sprintf("%s: the canary is paused: %s", e.ID, oneLine(e.Message))
}

// Is makes the error [ErrPaused].
func (*PausedError) Is(target error) bool { return target == ErrPaused }

func ofKind(kind jujuerrors.ConstError, format string, args ...any) error {
	return jujuerrors.WithType(fmt.Errorf(format, args...), kind)
}

func notValid(format string, args ...any) error { return ofKind(jujuerrors.NotValid, format, args...) }

func conflict(format string, args ...any) error {
	return ofKind(resources.ErrConflict, "conflict: "+format, args...)
}

func notContained(format string, args ...any) error {
	return notValid("%w: %w", ErrNotContained, fmt.Errorf(format, args...))
}

// named puts the workload before an error that does not name it yet.
func named(id resources.ID, err error) error {
	if err == nil || strings.Contains(err.Error(), id.String()+": ") {
		return err
	}
	return fmt.Errorf("%s: %w", id, err)
}
