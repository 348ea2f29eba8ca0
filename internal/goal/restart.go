package goal

import (
	"strings"

	"github.com/davit-k8s/davit/internal/stored"
	"github.com/davit-k8s/davit/internal/tree"
)

// A restart is a change to one annotation of a workload's template, which is its mark. No record holds that, so no later Apply drops it.

func restartMarkPath() []string {
	return []string{"spec", "template", "metadata", "annotations", stored.RestartMarkAnnotation}
}

// RestartMark returns the mark of a workload's latest restart, or "".
func RestartMark(workload tree.Object) string { return tree.String(workload, restartMarkPath()...) }

// WithRestartMark returns a workload with a mark, unless that is empty.
func WithRestartMark(workload tree.Object, mark string) tree.Object {
	if mark == "" || workload == nil || RestartMark(workload) == mark {
		return workload
	}
	return tree.With(workload, mark, restartMarkPath()...)
}

// NewRestartMark returns a mark that says its cause. The token tells it from all earlier ones.
func NewRestartMark(cause, token string) string { return cause + " (" + token + ")" }

// CauseIn returns the cause that a mark says.
func CauseIn(mark string) string {
	cause, _, _ := strings.Cut(mark, " (")
	return cause
}
