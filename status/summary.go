package status

import (
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Worst returns the gravest of the reports, or the first of several that are equally grave. From gravest to
// mildest the order is error, blocked, terminated, unknown, waiting, waiting with a cause of [ClassHeld], and
// active. Given no reports, it returns an active one.
func Worst(reports ...Report) Report {
	if len(reports) == 0 {
		return Report{Status: Active, Message: "there is nothing to judge"}
	}
	return slices.MaxFunc(reports, func(a, b Report) int { return a.gravity() - b.gravity() })
}

// gravity has room between two statuses for a report that is held.
func (r Report) gravity() int {
	if r.Status == Waiting && slices.ContainsFunc(r.Causes, func(c Cause) bool { return c.Class == ClassHeld }) {
		return 2*gravity(Waiting) - 1
	}
	return 2 * gravity(r.Status.orUnknown())
}

// orUnknown makes Unknown of a status that is empty or not one of this package's.
func (s Status) orUnknown() Status {
	if gravity(s) < 0 {
		return Unknown
	}
	return s
}

var conditionReason = regexp.MustCompile(`^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$`)

// isConditionReason reports whether the API server accepts a text as a condition's reason.
func isConditionReason(text string) bool {
	return len(text) <= 1000 && conditionReason.MatchString(text)
}

// Condition returns the report as a condition of the given type, such as "Ready",
// for the status of a controller's own resource. generation is that resource's.
//
// The condition is True if the report is active, Unknown if it is unknown, and
// otherwise False. Its reason is that of the gravest cause, such as
// "ImagePullBackOff", or else the status, such as "Waiting". The result is within
// the API server's limits on a reason and a message.
//
// Set it with meta.SetStatusCondition, which keeps the time of the last
// transition while the condition's status stays the same, and fills in the time
// for a report that has none.
func (r Report) Condition(conditionType string, generation int64) metav1.Condition {
	const longestMessage = 32768
	word := string(r.Status.orUnknown())
	c := metav1.Condition{
		Type: conditionType, Status: metav1.ConditionFalse, ObservedGeneration: generation,
		Reason:             strings.ToUpper(word[:1]) + word[1:],
		Message:            strings.ToValidUTF8(r.Message[:min(len(r.Message), longestMessage)], ""),
		LastTransitionTime: metav1.NewTime(r.Since),
	}
	switch r.Status.orUnknown() {
	case Active:
		c.Status = metav1.ConditionTrue
		return c
	case Unknown:
		c.Status = metav1.ConditionUnknown
	}
	if len(r.Causes) > 0 && isConditionReason(r.Causes[0].Reason) {
		c.Reason = r.Causes[0].Reason
	}
	return c
}
