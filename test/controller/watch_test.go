package controller_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"os"
	"strings"
	"testing"

	jujuerrors "github.com/juju/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/status"
	"github.com/davit-k8s/davit/test/harness"
	"github.com/davit-k8s/davit/test/proxy"
	. "github.com/davit-k8s/davit/test/story"
)

// setWatch is a call of applier.Watch that stands still between the events that a test takes, as it does during a loop's body.
type setWatch struct {
	t    testing.TB
	next func() (applier.Event, error, bool)
}

func watchSet(t testing.TB, client kubernetes.Interface, namespace string) setWatch {
	ctx, cancel := context.WithTimeout(t.Context(), harness.Timeout)
	next, stop := iter.Pull2(applier.Watch(ctx, client, "shop", applier.Namespace(namespace)))
	t.Cleanup(stop)
	t.Cleanup(cancel)
	return setWatch{t, next}
}

func (w setWatch) take() applier.Event {
	w.t.Helper()
	event, err, ok := w.next()
	if err != nil || !ok {
		w.t.Fatalf("the watch has timed out or failed: %v", err)
	}
	return event
}

// expect takes the next events that are not about a status, which must be just these.
func (w setWatch) expect(want ...string) {
	w.t.Helper()
	var got []string
	for len(got) < len(want) {
		if e := w.take(); e.Type != applier.StatusChanged {
			words := append([]string{string(e.Type), e.ID.Kind, e.ID.Name}, append(e.Fields, e.Managers...)...)
			got = append(got, strings.Join(words, " "))
		}
	}
	Same(w.t, "the events", got, want)
}

// awaitStatus takes events until one has that status. None may be drift.
func (w setWatch) awaitStatus(want status.Status) applier.Event {
	w.t.Helper()
	for {
		switch e := w.take(); {
		case e.Type == applier.MemberChanged, e.Type == applier.MemberMissing:
			w.t.Fatalf("got %+v", e)
		case e.Report.Status == want:
			return e
		}
	}
}

// driftIsSeenAndMended is one of the stories.
func driftIsSeenAndMended(t *testing.T, s stage) {
	set, configMaps := applier.Set("shop"), s.client.CoreV1().ConfigMaps(s.namespace)
	both := Join(ConfigMap("a", "k: one"), ConfigMap("b", ""))
	patch := func(text string) {
		_, err := configMaps.Patch(t.Context(), "a", types.MergePatchType, []byte(text), metav1.PatchOptions{FieldManager: "rival"})
		Must(t, err)
	}
	s.expectRun(both, "ConfigMap a created, ConfigMap b created", set)
	w := watchSet(t, s.client, s.namespace)
	w.expect("found ConfigMap a", "found ConfigMap b")

	for range 2 { // The second drift comes before the watch has seen the mend.
		patch(`{"data": {"k": "theirs"}}`)
		w.expect("changed ConfigMap a data.k rival")
		s.expectRun(both, "ConfigMap a configured, ConfigMap b unchanged", set)
	}
	patch(`{"data": {"k": null}}`)
	w.expect("changed ConfigMap a data.k")
	s.expectRun(both, "ConfigMap a configured, ConfigMap b unchanged", set)

	Must(t, configMaps.Delete(t.Context(), "b", metav1.DeleteOptions{}))
	w.expect("missing ConfigMap b")
	s.expectRun(both, "ConfigMap a unchanged, ConfigMap b created", set)
	w.expect("found ConfigMap b")

	s.expectRun(ConfigMap("a", "other: two"), "ConfigMap a configured, ConfigMap b deleted", set)
	s.expectRun("", "ConfigMap a deleted", set, applier.DeleteSet(true))
	w.expect("missing ConfigMap davit-set-shop")
}

func TestWatchReportsStatusAndNoneOfTheSetsOwnWork(t *testing.T) {
	t.Parallel()
	s, set := newCached(t), applier.Set("shop")
	s.run(running("Deployment", "web", Image), set)
	w := watchSet(t, s.Davit, s.Namespace)
	w.awaitStatus(status.Active)

	s.run(running("Deployment", "web", Image+"-missing"), set)
	if e := w.awaitStatus(status.Error); e.Type != applier.StatusChanged || !strings.Contains(e.Report.Message, "-missing") {
		t.Errorf("got %+v", e)
	}
	s.run(running("Deployment", "web", Image), set)
	w.awaitStatus(status.Active)
	_, err := s.Try(Join(running("Deployment", "web", Image+"2"), ConfigMap("a", ""), job("migrate", Image+"-crash")), set, applier.Wait(true))
	Mentions(t, err, "migrate")

	s.Patch("deployment/web", types.MergePatchType, "{spec: {replicas: 2}}", "scale")
	w.expect("changed Deployment web spec.replicas " + Other)
}

func TestWatchCallsNothingMissingWhileARunIsUnderWay(t *testing.T) {
	t.Parallel()
	s, set := New(t), applier.Set("shop")
	s.Apply(Join(ConfigMap("a", ""), ConfigMap("old", "")), set)
	w := watchSet(t, s.Client, s.Namespace)
	w.expect("found ConfigMap a", "found ConfigMap old")
	// The run stops twice: with the new member listed and not created, and with the old one pruned and still listed.
	steps := make(chan struct{})
	parentWrites := 0
	s.Via.SetHook(func(r proxy.Request) proxy.Action {
		if r.Verb == "patch" && r.Resource == "configmaps" && r.Name == "davit-set-shop" {
			parentWrites++
		}
		if r.Verb == "create" && r.Resource == "configmaps" || r.Verb == "patch" && r.Resource == "configmaps" && parentWrites == 2 {
			s.Edit("configmap/a", fmt.Sprintf("{data: {step: '%d'}}", parentWrites))
			<-steps
		}
		return proxy.Pass()
	})
	ran := make(chan error, 1)
	go func() {
		_, err := s.Try(Join(ConfigMap("a", ""), ConfigMap("new", "")), set)
		ran <- err
	}()
	goOn := func() {
		select {
		case steps <- struct{}{}:
		case err := <-ran:
			t.Fatalf("the run did not stop, and ended with %v", err)
		}
	}
	defer close(steps)

	w.expect("changed ConfigMap a data.step " + Other)
	goOn()
	w.expect("found ConfigMap new")
	w.expect("changed ConfigMap a data.step " + Other)
	goOn()
	Must(t, <-ran)

	s.Edit("configmap/new", "{metadata: {labels: null}}")
	w.expect("missing ConfigMap new")
}

func TestWatchFindsWhatWentMissingBeforeItBegan(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(Join(ConfigMap("a", ""), ConfigMap("b", "")), applier.Set("shop"))
	s.Remove("configmap/b")
	watchSet(t, s.Davit, s.Namespace).expect("found ConfigMap a", "missing ConfigMap b")
}

func TestWatchOutlastsAWatchThatIsForbiddenOrExpires(t *testing.T) {
	t.Parallel()
	for name, forbidden := range map[string]bool{"forbidden": true, "expired": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newCached(t)
			if forbidden {
				s.Via.SetHook(proxy.Every(proxy.Request.IsWatch, proxy.Do(proxy.Fail(http.StatusForbidden))))
			}
			s.run(ConfigMap("a", "k: one"), applier.Set("shop"))
			w := watchSet(t, s.Davit, s.Namespace)
			w.expect("found ConfigMap a")
			s.watches.hold()
			s.Edit("configmap/a", "{data: {k: theirs}}")
			s.watches.expire()
			w.expect("changed ConfigMap a data.k " + Other)
		})
	}
}

func TestWatchRefusesABadName(t *testing.T) {
	t.Parallel()
	var errs []error
	for _, err := range applier.Watch(t.Context(), New(t).Davit, "Not A Name") {
		errs = append(errs, err)
	}
	if len(errs) != 1 || !errors.Is(errs[0], jujuerrors.NotValid) {
		t.Errorf("got %v", errs)
	}
}

func TestStatusWatchPrintsEachEventUntilItIsInterrupted(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		args                   []string
		found, changed, missed string
	}{
		"a set":          {[]string{"--set", "shop"}, "/a: active: exists\n", "/a: changed: data.k, by " + Other + "\n", "/a: missing: not found"},
		"a set, in JSON": {[]string{"--set", "shop", "-o", "json"}, `"event":"found"`, `"event":"changed","fields":["data.k"],"managers":["` + Other + `"]}]}` + "\n", `"event":"missing"`},
		"a name":         {[]string{"configmap/a"}, "/a: active: exists\n", "", "/a: missing: not found\n"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := New(t)
			s.Apply(ConfigMap("a", "k: one"), applier.Set("shop"))
			process := harness.Command{Kubeconfig: s.Kubeconfig, Args: append([]string{"status", "--watch"}, test.args...)}.Start(t)
			await := func(text string) {
				harness.Eventually(t, "it prints "+text, func() error {
					if !strings.Contains(process.Stdout(), text) {
						return errors.New(process.Stdout() + process.Stderr())
					}
					return nil
				})
			}
			await(test.found)
			s.Edit("configmap/a", "{data: {k: theirs}}")
			await(test.changed)
			s.Remove("configmap/a")
			await(test.missed)
			process.Signal(os.Interrupt)
			Same(t, "the exit code", process.Wait().Code, 0)
		})
	}
}

func TestWatchTakesNoRecreateByTheSetForDrift(t *testing.T) {
	t.Parallel()
	s, set := newCached(t), applier.Set("shop")
	job := "{apiVersion: batch/v1, kind: Job, metadata: {name: work, annotations: {davit-k8s.github.io/update: always}}, " +
		"spec: {template: {spec: {restartPolicy: Never, " + Container("") + "}}}}"
	release := func() string {
		_, err := s.Try(Join(ConfigMap("a", "k: one"), job), set)
		Must(t, err)
		return s.Field("job/work", "{.metadata.uid}")
	}
	first := release()
	w := watchSet(t, s.Davit, s.Namespace)
	w.expect("found ConfigMap a", "found Job work")
	Same(t, "the Job is new", release() != first, true)

	// Events of one kind keep their order, so drift from the recreate would come no later than this.
	s.Edit("job/work", "{metadata: {labels: {seen: 'yes'}}}")
	w.expect("changed Job work metadata.labels.seen " + Other)
}
