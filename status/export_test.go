package status

import "time"

// ComputeWithoutOperators is Compute with the table of operators switched off.
func ComputeWithoutOperators(obj Object, now time.Time) Report {
	s := &scene{now: now, withoutOperators: true}
	return s.finish(Judge{}.judge(obj, s))
}
