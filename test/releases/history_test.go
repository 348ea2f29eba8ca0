package releases_test

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	jujuerrors "github.com/juju/errors"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/test/harness"
	"github.com/davit-k8s/davit/test/proxy"
	. "github.com/davit-k8s/davit/test/story"
)

func TestWhichRunsAddARevision(t *testing.T) {
	t.Parallel()
	s := New(t)
	requestsAtRest := func(opts ...applier.Option) int {
		s.Via.Reset()
		_, err := s.Try(release(1), opts...)
		Must(t, err)
		return len(s.Via.Requests())
	}
	s.Apply(release(1), app)
	without := requestsAtRest(app)
	Same(t, "without a history", outcomes(t, s), "")

	start := time.Now().Truncate(time.Second)
	Same(t, "the first revision", s.Apply(release(1), app, applier.History(3), applier.Message("first")).Revision, 1)
	Same(t, "the requests that it adds at rest", requestsAtRest(app, applier.History(3))-without, 1)
	first := revisions(t, s)[0]
	if first.Message != "first" || first.Author == "" || !first.Current || first.Time.Before(start) || first.Time.After(time.Now()) {
		t.Errorf("got %+v", first)
	}

	s.Edit("configmap/settings", "{data: {version: drifted}}")
	Same(t, "mending drift", s.Apply(release(1), app).Revision, 1)
	reordered := s.Read(release(1))
	slices.Reverse(reordered)
	queue := applier.New(app, applier.FieldManager("davit"))
	queue.Apply(reordered...)
	s.Quietly(func() {
		_, err := s.Run(queue)
		Must(t, err)
	})

	s.Apply(release(1), app, applier.Label{Key: "team", Value: "a"}, applier.Author("ada"))
	s.Apply(release(2), app)
	Same(t, "the author", revisions(t, s)[1].Author, "ada")
	s.Apply(release(3), app)
	Same(t, "trimmed", outcomes(t, s), "2 succeeded, 3 succeeded, 4 succeeded")
	s.Apply(release(3), app, applier.History(1))
	Same(t, "with a lower limit", outcomes(t, s), "4 succeeded")
	s.Apply(release(3), app, applier.History(0))
	s.Apply(release(4), app)
	Same(t, "turned off", bookkeeping(s), []string{"configmaps/davit-set-app"})
}

func TestARevisionSaysHowItsRunEnded(t *testing.T) {
	t.Parallel()
	s := New(t)
	_, err := s.Try(Join(release(1), refused), app, history)
	Mentions(t, err, "spec.replicas")
	Same(t, "after a failed install", bookkeeping(s), nil)

	s.Apply(release(1), app, applier.History(2))
	result, err := s.Try(Join(release(2), refused), app)
	Mentions(t, err, "spec.replicas")
	Same(t, "its revision", result.Revision, 2)
	Mentions(t, errors.New(revisions(t, s)[1].Cause), "/refused", "spec.replicas")
	s.Apply(release(1), app)
	Same(t, "after an undo", outcomes(t, s), "1 succeeded, 2 undone")

	_, err = s.Try(Join(release(2), refused), app, applier.NoRollback(true))
	Mentions(t, err, "partly applied")
	Same(t, "the current one is never trimmed", outcomes(t, s), "1 succeeded, 2 undone, 3 failed")
	s.Apply(release(1), app)
	Same(t, "after a failure", outcomes(t, s), "3 failed, 4 succeeded")

	var during string
	_, err = s.Try(release(2), app, applier.OnProgress(func(applier.Item) {
		if during == "" {
			during = outcomes(t, s)
		}
	}))
	Must(t, err)
	Same(t, "during a run", during, "3 failed, 4 succeeded, 5 running")
}

// leaky is a resource whose error quotes a Secret of the batch.
type leaky struct{ resources.Resource }

func (leaky) Apply(context.Context, kubernetes.Interface, ...resources.ApplyOption) (resources.Change, error) {
	return resources.Change{}, errors.New("the database refused password2")
}

func TestASecretsValueIsOnlyInTheDataOfARevision(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(release(1), app, history)
	queue := applier.New(app)
	queue.Apply(append(s.Read(release(2)), leaky{s.Read(ConfigMap("leaky", ""))[0]})...)
	_, err := s.Run(queue)
	Mentions(t, err, "refused")
	Mentions(t, errors.New(revisions(t, s)[1].Cause), "the database refused ***")
	for _, object := range bookkeeping(s) {
		if text := s.Field(object, "{.metadata}"); strings.Contains(text, "password") || strings.Contains(text, "cGFzc3dvcm") {
			t.Errorf("%s has %s", object, text)
		}
	}
}

func TestRevisionsGoWithTheirSet(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(release(1), app, history)
	_, err := s.Run(applier.New(), app, applier.AllowEmpty(true))
	Must(t, err)
	s.Absent("configmap/settings")
	rollback(t, s, 0)
	Same(t, "an empty run can be rolled back", releaseAt(s), 1)

	_, err = s.Run(applier.New(), app, applier.DeleteSet(true))
	Must(t, err)
	Same(t, "bookkeeping", bookkeeping(s), nil)
	if _, err := applier.Revisions(t.Context(), s.Davit, "app", in(s)...); !errors.Is(err, jujuerrors.NotFound) {
		t.Errorf("got %v", err)
	}

	s.Apply(release(1), app, history)
	_, err = applier.Disown(t.Context(), s.Davit, "app", "kubectl", in(s)...)
	Must(t, err)
	Same(t, "bookkeeping after a disown", bookkeeping(s), nil)

	t.Log("they do not keep a set from deleting its own namespace, or an undo from doing so")
	home, own := applier.Namespace(s.Namespace+"-own"), "{apiVersion: v1, kind: Namespace, metadata: {name: $NS-own}}"
	if _, err := s.Try(Join(release(1), own, refused), app, history, home); err == nil || errors.Is(err, applier.ErrPartial) {
		t.Fatalf("got %v", err)
	}
	s.Absent("namespace/$NS-own")
	s.Apply(Join(release(1), own), app, history, home)
	_, err = s.Run(applier.New(), app, home, applier.DeleteSet(true))
	Must(t, err)
}

func TestRevisionsGoWithTheSetsController(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Create(ConfigMap("controller", ""))
	s.Apply(release(1), app, history)
	owner := applier.Owner{APIVersion: "v1", Kind: "ConfigMap", Namespace: s.Namespace, Name: "controller", UID: s.Get("configmap/controller").GetUID(), Controller: true}
	s.Apply(release(2), app, owner)
	all := bookkeeping(s)
	Same(t, "bookkeeping", len(all), 3)
	s.Remove("configmap/controller")
	for _, object := range all {
		s.AwaitAbsent(object)
	}
}

func TestAHistoryNeedsItsRightsBeforeTheFirstWrite(t *testing.T) {
	t.Parallel()
	documented := []string{"get", "list", "create", "patch", "delete"}
	for _, lacking := range []string{"list", "create", "patch", "delete", "nothing"} {
		t.Run(lacking, func(t *testing.T) {
			t.Parallel()
			admin := New(t)
			s := admin.As(admin.User(harness.Rights{Namespace: []rbacv1.PolicyRule{
				harness.Rule("", "configmaps", documented...), harness.Rule("coordination.k8s.io", "leases", documented...),
				harness.Rule("", "secrets", slices.DeleteFunc(slices.Clone(documented), func(verb string) bool { return verb == lacking })...),
			}}))
			s.Apply(ConfigMap("c", "a: one"), app)
			if lacking == "nothing" {
				s.Apply(ConfigMap("c", "a: two"), app, history)
				s.Apply(ConfigMap("c", "a: three"), app)
				Same(t, "warnings", rollback(t, s, 0, applier.History(1)).Warnings, nil)
				Mentions(t, errors.New(revisions(t, s)[0].Author), "system:serviceaccount:")
				return
			}
			withoutRealWrites(t, s, func() {
				_, err := s.Try(ConfigMap("c", "a: two"), app, history)
				if Mentions(t, err, "secrets", lacking); !errors.Is(err, jujuerrors.Forbidden) {
					t.Errorf("not Forbidden: %v", err)
				}
			})
			admin.Apply(ConfigMap("c", "a: two"), app, history)
			_, err := s.Try(ConfigMap("c", "a: three"), app, applier.DryRun(true))
			Must(t, err)
			sets, err := applier.Sets(t.Context(), s.Davit, s.Namespace)
			Must(t, err)
			Same(t, "the revisions are hidden", sets[0].Err != nil, lacking == "list")
		})
	}
}

func TestARevisionSurvivesLostAnswersAndIsRemovedIfItCannotBeStored(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(release(1), app, history)
	isRevision := func(r proxy.Request) bool {
		return IsRealWrite(r) && r.Resource == "secrets" && strings.Contains(r.Name+string(r.Body), "davit-set-app.v")
	}
	s.Via.SetHook(proxy.Every(isRevision, proxy.Do(proxy.LoseAnswer())))
	Same(t, "warnings", s.Apply(release(2), app).Warnings, nil)
	Same(t, "outcomes", outcomes(t, s), "1 succeeded, 2 succeeded")

	s.Via.SetHook(proxy.Nth(2, isRevision, proxy.Do(proxy.Fail(http.StatusForbidden))))
	_, err := s.Try(Join(release(3), large(3, 2)), app)
	Mentions(t, err, "storing revision 3")
	Same(t, "the release", releaseAt(s), 2)
	Same(t, "bookkeeping", bookkeeping(s), []string{"configmaps/davit-set-app", "secrets/davit-set-app.v1-1", "secrets/davit-set-app.v2-1"})
}

func TestReadingAHistoryNeedsNoRightToWrite(t *testing.T) {
	t.Parallel()
	admin := New(t)
	admin.Apply(release(1), app, history)
	admin.Apply(release(2), app)
	s := admin.As(admin.User(harness.Rights{Namespace: []rbacv1.PolicyRule{
		harness.Rule("", "configmaps", "get", "list"), harness.Rule("", "secrets", "get", "list"), harness.Rule("coordination.k8s.io", "leases", "get", "list"),
	}}))
	all, err := applier.Revisions(t.Context(), s.Davit, "app", in(s)...)
	Must(t, err)
	sets, err := applier.Sets(t.Context(), s.Davit, s.Namespace)
	Must(t, err)
	Same(t, "sets", sets, []applier.SetSummary{{Name: "app", Namespace: s.Namespace, Members: 2, History: 10, Current: all[1], Latest: all[1]}})
}

func TestAHistoryCostsACachedClientNothingAtRest(t *testing.T) {
	t.Parallel()
	s := New(t)
	var err error
	s.Davit, err = resources.NewCachedClient(t.Context(), s.Via.Config)
	Must(t, err)
	s.Apply(release(1), app, history)
	s.Apply(release(2), app, history)
	harness.Eventually(t, "a run sends no request", func() error {
		s.Via.Reset()
		result, err := s.Try(release(2), app, history)
		Must(t, err)
		Same(t, "the revision", result.Revision, 2)
		if sent := s.Via.Requests(); len(sent) > 0 {
			return errors.New(sent.String())
		}
		return nil
	})
}
