package plan

import "github.com/davit-k8s/davit/internal/policy"

// honourSharing keeps an object out of the set that others share, and takes each shared object out of the hands of a rollback.
func honourSharing(d *Draft) {
	for _, s := range d.where((*subject).isApply) {
		switch {
		case d.Replay != nil && (s.policy.Shared || policy.IsShared(s.Live)):
			s.policy.Shared = true
			s.keep("it is shared, so a rollback leaves it as it is")
			delete(d.applied, s.ID)
		case s.policy.Shares(s.Live) && !s.policy.Shared && !s.Observation:
			if s.policy.Shared = true; d.hasSet() {
				s.Warnings = append(s.Warnings, "it is shared, so it does not become a member; declare "+policy.SharedAnnotation+` as "true" too, or as "false" to take it`)
			}
		}
	}
}

// WhyUndoSpares says why no undo calls the resource of an object that the run has created, or is "".
// Another set may rely on a shared one by now. The write engine spares a kept object by itself.
func (o Object) WhyUndoSpares() string {
	switch p := o.Directive.Policy; {
	case p != nil && p.Shared:
		return "it is shared, so no undo deletes it"
	case p != nil && p.Keep && o.Origin == Foreign:
		return "its Policy keeps it"
	}
	return ""
}
