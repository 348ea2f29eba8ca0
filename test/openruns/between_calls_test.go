package openruns_test

import (
	"errors"
	"testing"

	"github.com/davit-k8s/davit/applier"
	. "github.com/davit-k8s/davit/test/story"
)

// gated returns a release that waits at one ConfigMap before it writes the documents, and at another after that.
func gated(documents ...string) string {
	gate := func(name, step string) string {
		return annotated(ConfigMap(name, ""), "step: '"+step+"'", "ready: 'jsonpath={.data.open}=true'")
	}
	return Join(append(documents, gate("first", "-1"), gate("last", "1"), annotated(ConfigMap("end", ""), "step: '2'"))...)
}

func isInProgressStill(t *testing.T, _ applier.Result, err error) {
	t.Helper()
	if !errors.Is(err, applier.ErrInProgress) {
		t.Fatalf("want ErrInProgress, got %v", err)
	}
}

func TestAnAbortKeepsWhatOthersHaveDoneBetweenTwoCalls(t *testing.T) {
	t.Parallel()
	old, next := ConfigMap("x", "a: old"), ConfigMap("x", "a: new")
	replace := func(s *Story) {
		backup := s.Get("configmap/x")
		s.Remove("configmap/x")
		s.Create(WithMetadata(ConfigMap("x", "a: restored"), "labels: "+s.FieldOf(backup, "{.metadata.labels}")+", annotations: "+s.FieldOf(backup, "{.metadata.annotations}")))
	}
	for name, c := range map[string]struct {
		installed, declared string
		meanwhile           func(*Story)
		want                string
	}{
		"another davit has created it": {
			declared: next, meanwhile: func(s *Story) { s.Apply(ConfigMap("x", "a: theirs"), applier.FieldManager("other")) }, want: `{"a":"theirs"}`,
		},
		"a member is replaced and then changed": {installed: old, declared: next, meanwhile: replace, want: `{"a":"restored"}`},
		"a member is replaced and then pruned":  {installed: old, declared: ConfigMap("other", ""), meanwhile: replace, want: `{"a":"restored"}`},
		"a member is mended by hand": {
			installed: old, declared: next, meanwhile: func(s *Story) { s.Edit("configmap/x", "{data: {a: mended}}") }, want: `{"a":"mended"}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := New(t)
			p := start(t, s)
			if c.installed != "" {
				succeeds(t)(p.apply(c.installed))
			}
			release := gated(c.declared)
			if c.declared != next { // Prunes come last, so only a kill leaves the run open after one.
				release = Join(c.declared, annotated(ConfigMap("first", ""), "step: '-1'", "ready: 'jsonpath={.data.open}=true'"))
			}
			result, err := p.apply(release, noBlock)
			isInProgressStill(t, result, err)
			c.meanwhile(s)
			s.Edit("configmap/first", "{data: {open: 'true'}}")
			kill(t, s, after(writeOfName("x")), func(p process) { _, _ = p.resume(applier.Concurrency(1)) })
			succeeds(t)(p.abort())
			s.Expect("configmap/x", "{.data}", c.want)
			isClosed(t, s)
		})
	}
}

func TestAnAbortUndoesATakeOverThatALaterCallHasAdded(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(ConfigMap("x", "a: old, precious: data"), applier.FieldManager("other"))
	p, release := start(t, s), gated(ConfigMap("x", "a: new"))
	result, err := p.apply(release, noBlock)
	isInProgressStill(t, result, err)
	s.Edit("configmap/first", "{data: {open: 'true'}}")
	result, err = p.apply(release, noBlock, applier.TakeOver("other"))
	isInProgressStill(t, result, err)
	s.Expect("configmap/x", "{.data}", `{"a":"new"}`)
	succeeds(t)(p.abort())
	s.Expect("configmap/x", "{.data}", `{"a":"old","precious":"data"}`)
}

func TestASavedPlanGoesStaleBetweenTwoCalls(t *testing.T) {
	t.Parallel()
	s := New(t)
	p, settings := start(t, s), ConfigMap("settings", "a: old")
	succeeds(t)(p.apply(settings))
	release := gated(settings)
	expect := applier.Expect(succeeds(t)(p.apply(release, applier.DryRun(true))).Plan)
	result, err := p.apply(release, noBlock, expect)
	isInProgressStill(t, result, err)
	s.Edit("configmap/settings", "{data: {a: mended}}")
	s.Edit("configmap/first", "{data: {open: 'true'}}")

	_, err = p.resume(noBlock)
	Mentions(t, err, "held to a saved plan")
	_, applied := p.apply(release, noBlock, expect)
	_, resumed := p.resume(noBlock, expect)
	if !errors.Is(applied, applier.ErrStale) || !errors.Is(resumed, applier.ErrStale) {
		t.Errorf("got %v, and %v", applied, resumed)
	}
	s.Expect("configmap/settings", "{.data.a}", "mended")
}
