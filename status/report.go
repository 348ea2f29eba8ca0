package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// causesShown bounds the causes in a report's message.
const causesShown = 3

// finding is a cause as seen in one place, before equal ones are grouped.
type finding struct {
	status    Status
	class     Class
	reason    string
	what      string // davit's words
	detail    string // the cluster's words, which may differ from pod to pod
	object    string
	container string
	pod, node string
	since     time.Time
}

// key is equal for findings that are one cause. The reason is left out where
// there is a class, since the kubelet alternates between two for one failure,
// such as ErrImagePull and ImagePullBackOff.
func (f finding) key() string {
	reason := f.reason
	if f.class != "" && f.what != "" {
		reason = ""
	}
	// Each pod of a StatefulSet has claims of its own, and they fail alike.
	object := f.object
	if f.class != ClassMissing && strings.HasPrefix(object, "PersistentVolumeClaim/") {
		object = ""
	}
	detail := f.detail
	for _, name := range []string{f.pod, f.node} {
		if name != "" {
			detail = strings.ReplaceAll(detail, name, "")
		}
	}
	parts := []string{string(f.status), string(f.class), reason, object, f.container, f.what, withoutNumbers(detail)}
	return strings.Join(parts, "\x00")
}

// group merges equal findings into causes, gravest and most widespread first.
func group(findings []finding) []Cause {
	byKey := make(map[string][]finding)
	for _, f := range findings {
		key := f.key()
		byKey[key] = append(byKey[key], f)
	}
	var causes []Cause
	for _, equal := range byKey {
		causes = append(causes, merge(equal))
	}
	slices.SortFunc(causes, func(a, b Cause) int {
		return cmp.Or(
			cmp.Compare(gravity(b.Status), gravity(a.Status)),
			cmp.Compare(len(b.Pods), len(a.Pods)),
			cmp.Compare(a.Message, b.Message),
			cmp.Compare(a.Reason, b.Reason),
			cmp.Compare(a.Class, b.Class),
			cmp.Compare(a.Object, b.Object),
			slices.Compare(a.Pods, b.Pods),
		)
	})
	return causes
}

func merge(equal []finding) Cause {
	first := slices.MinFunc(equal, func(a, b finding) int {
		return cmp.Or(cmp.Compare(a.pod, b.pod), cmp.Compare(a.detail, b.detail))
	})
	cause := Cause{
		Message:   join(": ", oneLine(first.what), shorten(oneLine(first.detail))),
		Status:    first.status,
		Class:     first.class,
		Object:    oneLine(first.object),
		Container: first.container,
	}
	for _, f := range equal {
		if cause.Reason == "" || preferReason(f.reason, cause.Reason) {
			cause.Reason = f.reason
		}
		if f.pod != "" {
			cause.Pods = append(cause.Pods, f.pod)
		}
		if f.node != "" {
			cause.Nodes = append(cause.Nodes, f.node)
		}
		if !f.since.IsZero() && (cause.Since.IsZero() || f.since.Before(cause.Since)) {
			cause.Since = f.since
		}
	}
	cause.Reason = oneLine(cause.Reason)
	cause.Pods, cause.Nodes = sortedSet(cause.Pods), sortedSet(cause.Nodes)
	return cause
}

// preferReason picks the reason that stands for a group: the back-off, which
// is the state that lasts, and otherwise the first in order.
func preferReason(a, b string) bool {
	if x, y := strings.HasSuffix(a, "BackOff"), strings.HasSuffix(b, "BackOff"); x != y {
		return x
	}
	return a < b
}

func sortedSet(names []string) []string {
	slices.Sort(names)
	return slices.Compact(names)
}

func gravity(s Status) int {
	return slices.Index([]Status{Active, Waiting, Unknown, Terminated, Blocked, Error}, s)
}

// explain makes the report of an object that is not active from a summary of
// its progress, which may be empty, and the reasons for it.
func explain(progress string, findings ...finding) Report {
	report := Report{Status: Waiting, Causes: group(findings)}
	if len(report.Causes) > 0 {
		report.Status, report.Since = report.Causes[0].Status, report.Causes[0].Since
	}
	// Ordinary progress is noise beside a failure.
	told := filter(report.Causes, func(c Cause) bool { return report.Status == Waiting || c.Status != Waiting })
	parts := []string{progress}
	for _, c := range told[:min(len(told), causesShown)] {
		parts = append(parts, describe(c))
	}
	if more := len(told) - causesShown; more > 0 {
		parts = append(parts, "and "+plural(more, "more cause"))
	}
	report.Message = join("; ", parts...)
	return report
}

// describe puts a cause and its extent in a few words.
func describe(c Cause) string {
	var where string
	switch {
	case len(c.Nodes) == 1 && len(c.Pods) <= 1:
		where = "on " + c.Nodes[0]
	case len(c.Nodes) > 0 && len(c.Pods) > len(c.Nodes):
		where = fmt.Sprintf("in %d pods on %s", len(c.Pods), some(c.Nodes))
	case len(c.Nodes) > 0:
		where = fmt.Sprintf("on %d nodes (%s)", len(c.Nodes), some(c.Nodes))
	case len(c.Pods) == 1:
		where = "in pod " + c.Pods[0]
	case len(c.Pods) > 1:
		where = fmt.Sprintf("in %d pods (%s)", len(c.Pods), some(c.Pods))
	}
	return join(": ", join(" ", c.Reason, where), c.Message)
}

// finish makes any report keep the promises of [Report].
func (s *scene) finish(report Report) Report {
	if len(s.Unread) > 0 {
		unread := "could not read " + strings.Join(sortedSet(slices.Clone(s.Unread)), ", ")
		report.Message = join("; ", report.Message, unread)
	}
	report.Message = oneLine(report.Message)
	if report.Since.IsZero() {
		report.Since = s.now
	}
	return report
}
