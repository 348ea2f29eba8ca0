package revision

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/davit-k8s/davit/internal/marks"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/policy"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/tree"
)

// This file lets the policies that protect an object hold in a rollback to a revision which lacked them.

// HoldPolicies gives a rollback the ignore, keep and forward-only of the current revision, whose content
// is zero if it cannot be read. An object that is no longer declared stays forward-only if a later revision had it so.
func (r *Replay) HoldPolicies(h History, current Content) {
	declaredNow := make(map[meta.ID]Entry, len(current.Entries))
	for _, e := range current.Entries {
		declaredNow[e.ID] = e
	}
	r.noteCurrent(h, current)
	isForwardOnly := sets.New[string]()
	for _, later := range h {
		if later.Number > r.Number && later.Outcome != Undone {
			isForwardOnly.Insert(later.ForwardOnly...)
		}
	}
	for i, e := range r.Entries {
		now, isDeclared := declaredNow[e.ID]
		delete(declaredNow, e.ID)
		if now.Origin == ForwardOnly || !isDeclared && isForwardOnly.Has(set.KeyOf(e.ID, "")) {
			r.Entries[i], r.Spared[e.ID] = Entry{ID: e.ID, Origin: ForwardOnly}, whyWithoutIntent[ForwardOnly]
		} else {
			r.hold(annotationsBeyond(now.Intent, e))
		}
	}
	for _, e := range current.Entries {
		if declaredNow[e.ID].Origin == ForwardOnly {
			r.Entries, r.Spared[e.ID] = append(r.Entries, e), whyWithoutIntent[ForwardOnly]
		}
	}
	for _, p := range current.Options.Policies {
		r.hold(Policy{ID: p.ID, Ignore: p.Ignore, Keep: p.Keep})
	}
}

func (r *Replay) noteCurrent(h History, content Content) {
	current, _ := h.Current()
	if current.Number == r.Number {
		return
	}
	r.Current = Current{Number: current.Number, IsSettled: h.IsSettled(), Intents: make(map[meta.ID]tree.Object, len(content.Entries))}
	for i, e := range content.Entries {
		if current.WhyNotReplayed(i, e) == "" {
			r.Current.Intents[e.ID] = e.Intent
		}
	}
}

// annotationsBeyond returns the ignore and the keep of an intent, as far as an entry lacks them.
func annotationsBeyond(intent tree.Object, e Entry) Policy {
	p := Policy{ID: ObjectID(e.ID), Keep: marks.WhyKept(intent) != "" && marks.WhyKept(e.Intent) == ""}
	if ignored := tree.Annotation(intent, policy.IgnoreAnnotation); ignored != tree.Annotation(e.Intent, policy.IgnoreAnnotation) {
		p.Ignore = ignored
	}
	return p
}

// hold adds a policy, unless it says nothing new.
func (r *Replay) hold(p Policy) {
	covers := func(known Policy) bool {
		return known.ID == p.ID && (p.Ignore == "" || known.Ignore == p.Ignore) && (!p.Keep || known.Keep)
	}
	if (p.Ignore != "" || p.Keep) && !slices.ContainsFunc(r.Options.Policies, covers) {
		r.Options.Policies = append(r.Options.Policies, p)
	}
}
