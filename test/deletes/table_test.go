package deletes_test

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/davit-k8s/davit/applier"
	. "github.com/davit-k8s/davit/test/story"
)

// A way makes the object "it", calls protect, and then does what would delete it.
type way func(t *testing.T, s *Story, it string, protect func())

func ways() map[string]way {
	release := func(then func(s *Story, it string)) way {
		return func(t *testing.T, s *Story, it string, protect func()) {
			succeeds(t)(s.Try(Join(stays, ConfigMap("too", "")), app, applier.History(3)))
			succeeds(t)(s.Try(Join(stays, ConfigMap("too", ""), it), app))
			protect()
			then(s, it)
		}
	}
	queued := func(s *Story, fill func(applier.Applier), opts ...applier.Option) {
		queue := applier.New()
		fill(queue)
		_, _ = s.Run(queue, opts...)
	}
	// duringRun protects the object while the run that has made it is held up.
	duringRun := func(s *Story, documents, resource string, protect func(), opts ...applier.Option) {
		before(s, writeOf("create", resource), protect)
		_, _ = s.Try(documents, append(opts, app)...)
	}
	return map[string]way{
		"a prune": release(func(s *Story, _ string) { _, _ = s.Try(stays, app) }),
		"Sync": release(func(s *Story, it string) {
			queued(s, func(a applier.Applier) { applier.Sync(a, s.Read(it), s.Read(stays)) }, app)
		}),
		"a set's delete": release(func(s *Story, _ string) { _, _ = deleteSet(s) }),
		"delete -f": release(func(s *Story, it string) {
			queued(s, func(a applier.Applier) { a.Delete(s.Read(stays, ConfigMap("too", ""), it)...) }, applier.Teardown(true))
		}),
		"a rollback": release(func(s *Story, _ string) {
			_, _ = applier.Rollback(context.Background(), s.Davit, "app", 1, applier.Namespace(s.Namespace))
		}),
		"a recreate": release(func(s *Story, it string) {
			_, _ = s.Try(Join(stays, strings.Replace(it, "a: one", "a: two", 1)), app, recreate)
		}),
		"a take-over": func(t *testing.T, s *Story, it string, protect func()) {
			asHelm(t, s, stays)
			asHelm(t, s, it)
			protect()
			_, _ = s.Try(stays, app, applier.TakeOver("helm"))
		},
		"a hook's policy": func(_ *testing.T, s *Story, it string, protect func()) {
			const hook = "helm.sh/hook: pre-install, helm.sh/hook-delete-policy: hook-succeeded, helm.sh/hook-weight: "
			duringRun(s, Join(stays, annotated(it, hook+"'1'"), annotated(job("second", "v1"), hook+"'2'")), "jobs", protect, hooks)
		},
		"an undo": func(_ *testing.T, s *Story, it string, protect func()) {
			duringRun(s, Join(it, refused), "deployments", protect)
		},
		"an abort": func(t *testing.T, s *Story, it string, protect func()) {
			_, _ = s.Try(Join(it, refused), app, applier.NoRollback(true))
			protect()
			_, _ = applier.Abort(t.Context(), s.Davit, "app", applier.Namespace(s.Namespace))
		},
	}
}

func reasons() map[string]func(*Story, string) {
	mark := func(metadata string) func(*Story, string) {
		return func(s *Story, _ string) { s.Edit("configmap/it", "{metadata: {"+metadata+"}}") }
	}
	return map[string]func(*Story, string){
		"davit's mark":   mark("annotations: {davit-k8s.github.io/keep: 'True'}"),
		"Helm's mark":    mark("annotations: {helm.sh/resource-policy: Keep}"),
		"Argo CD's mark": mark("annotations: {argocd.argoproj.io/sync-options: 'Prune=false'}"),
		"Flux's mark":    mark("labels: {kustomize.toolkit.fluxcd.io/prune: disabled}"),
		"kapp's mark":    mark("annotations: {kapp.k14s.io/delete-strategy: orphan}"),
		"shared":         mark("annotations: {davit-k8s.github.io/shared: 'true'}"),
		"another set": func(s *Story, _ string) { // A run that takes it would wait for the Lease.
			sum := sha256.Sum256([]byte("davit-set-other." + s.Namespace + ".ConfigMap."))
			id := "applyset-" + base64.RawURLEncoding.EncodeToString(sum[:]) + "-v1"
			mark("labels: {applyset.kubernetes.io/part-of: "+id+"}, annotations: {davit-k8s.github.io/set: $NS/other}")(s, "")
		},
		"data": func(s *Story, uid string) {
			s.Create(WithMetadata(boundClaim(s), "annotations: {pv.kubernetes.io/bind-completed: 'yes'}, ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: it, uid: '"+uid+"'}]"))
		},
		"none": func(*Story, string) {},
	}
}

func TestNoWayToDeleteIgnoresAReasonToKeep(t *testing.T) {
	t.Parallel()
	it := object("v1", "ConfigMap", "it", "immutable: true, data: {a: one}")
	for wayName, way := range ways() {
		for reason, protect := range reasons() {
			t.Run(wayName+", "+reason, func(t *testing.T) {
				s := begin(t)
				var uid atomic.Pointer[string]
				way(t, s, it, func() {
					uid.Store(new(string(s.Get("configmap/it").GetUID())))
					protect(s, *uid.Load())
				})
				if uid.Load() == nil {
					t.Fatal("the object was never made")
				}
				live := s.Get("configmap/it")
				Same(t, "it stays", live != nil && string(live.GetUID()) == *uid.Load() && live.GetDeletionTimestamp() == nil, reason != "none")
			})
		}
	}
}
