package plan

import "github.com/davit-k8s/davit/internal/policy"

// honourSharing takes shared objects out of the hands of Sync and of a rollback.
func honourSharing(d *Draft) {
	for _, s := range d.subjects {
		switch isShared := s.policy.Shared || policy.IsShared(s.Live); {
		case !isShared:
		case s.declared.IsSynced:
			s.keep(reasonShared)
		case s.isApply() && d.Replay != nil:
			s.policy.Shared = true
			s.keep("it is shared, so a rollback leaves it as it is")
			delete(d.applied, s.ID)
		}
	}
}

const reasonShared = "it is shared"

// WhyUndoSpares says why no undo deletes an object that the run has created, or is "". Another set may rely on a shared one by now.
func (o Object) WhyUndoSpares() string {
	if p := o.Directive.Policy; p != nil && p.Shared {
		return "it is shared, so no undo deletes it"
	}
	return ""
}
