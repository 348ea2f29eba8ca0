package plan

import (
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/davit-k8s/davit/internal/meta"
)

// isReadInBulk is false for a later entry of the same object, and for the Namespace that the run has made already.
func (r *Request) isReadInBulk(s *subject) bool {
	return s.role.Previous < 0 && s.Intent != nil && !s.IsUnserved && !r.isMadeAlready(s)
}

func (r *Request) isMadeAlready(s *subject) bool {
	return r.HasMadeNamespace && s.ID == r.Set.NamespaceID()
}

func askForBatch(d *Draft) Question {
	var question AskBatch
	for _, s := range d.where(d.isReadInBulk) {
		question.Refs = append(question.Refs, s.Ref())
	}
	// Any batch but a teardown may come again and again with nothing left to delete, so its guard reads only on need.
	isTeardown := !d.hasSet() && !d.has(func(s *subject) bool { return s.Verb != Delete || s.declared.IsSynced })
	if isTeardown && d.mayUndoDeletes() && d.Server.IsReal {
		for _, ref := range question.Refs {
			question.Doomed = append(question.Doomed, ref.ID())
		}
	}
	return question
}

// takeLiveObjects gives each queued object what was read of it.
func takeLiveObjects(d *Draft) {
	for _, s := range d.where(d.isReadInBulk) {
		switch found := d.facts.Objects[s.Ref()]; {
		case found.Err == nil:
			s.Live, s.WasRead = found.Object, true
		case found.Unserved != nil:
			d.resolve(s, found.Resolution)
		case mayStayHidden(d, s, found.Err):
			s.IsHidden, s.Reason = true, "the user may not read it"
		case !mayBeMended(d, s, found.Err):
			d.haltUnread(s, found.Err)
			return
		}
	}
	for _, s := range d.subjects {
		s.WasRead = s.WasRead || s.role.Previous < 0 && (isNewKind(d, s) || d.isMadeAlready(s))
	}
}

// mayStayHidden lets a dry run go on without an object that it may not read, as the role view may read no Secret. It has to have something else to show.
func mayStayHidden(d *Draft, s *subject, err error) bool {
	wasRead := func(other *subject) bool { return d.isReadInBulk(other) && d.facts.Objects[other.Ref()].Err == nil }
	return d.MayLackRights && apierrors.IsForbidden(err) && (s.isApply() || s.Verb == RunHook) && d.has(wasRead)
}

// mayBeMended is true for a custom resource that cannot be read for want of its conversion
// webhook, which an earlier stage may mend. The data guard does not go on unread.
func mayBeMended(d *Draft, s *subject, err error) bool {
	return !s.ID.IsBuiltin() && apierrors.IsInternalError(err) && (s.isApply() || d.guardedAs(s) == "")
}

// isNewKind reports whether an object cannot exist yet, because the run creates its CRD.
// A CRD that exists and serves no version may hold it.
func isNewKind(d *Draft, s *subject) bool {
	crd := d.definitions[s.ID.GroupKind()]
	return s.isKindAbsent() && crd != nil && !meta.IsEstablished(crd.Live)
}

func (r *Request) isJudgedForeigner(s *subject) bool {
	return s.isForeign() && r.isJudged(s) && s.Kind.Resource != ""
}

func askForJudgedForeigners(d *Draft) Question {
	var refs AskObjects
	for _, s := range d.where(d.isJudgedForeigner) {
		refs = append(refs, s.Ref())
	}
	return unlessEmpty(refs)
}

// takeJudgedForeigners lets the guard judge a delete whose resource shows nothing, by the object that has its ID.
func takeJudgedForeigners(d *Draft) {
	for _, s := range d.where(d.isJudgedForeigner) {
		switch found := d.facts.Objects[s.Ref()]; {
		case found.Err == nil:
			s.Live = found.Object
		case found.Unserved != nil, apierrors.IsForbidden(found.Err) && d.AllowDataLoss:
		default:
			d.refuse(s, fmt.Errorf("reading whether it holds data: %w", found.Err))
		}
	}
}
