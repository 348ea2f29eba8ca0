package batch_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/internal/controlplane"
	"github.com/davit-k8s/davit/test/harness"
	"github.com/davit-k8s/davit/test/proxy"
	. "github.com/davit-k8s/davit/test/story"
)

// mixed returns n objects of five kinds, of which the first changed have another value.
func mixed(n, changed int) string {
	documents := make([]string, n)
	for i := range documents {
		name, value := fmt.Sprint("o", i), map[bool]string{false: "old", true: "new"}[i < changed]
		documents[i] = []string{
			ConfigMap(name, "a: "+value), secret(name, value), Service(name, "ports: [{port: 1}], selector: {a: "+value+"}"),
			Workload("DaemonSet", name, "", Container("args: ["+value+"]")), Workload("Deployment", name, "", Container("args: ["+value+"]")),
		}[i%5]
	}
	return Join(documents...)
}

func TestRequestCounts(t *testing.T) {
	t.Parallel()
	cluster := harness.Private(t, harness.Options{Plane: controlplane.Options{NoControllers: true}})
	// count runs a batch on a client that has discovered nothing.
	count := func(t *testing.T, s *Story, documents string, opts ...applier.Option) (reads, writes int) {
		s = s.As(s.Access)
		_, err := s.Try(documents, opts...)
		Must(t, err)
		return len(s.Via.Requests()) - len(s.Via.Writes()), len(s.Via.Requests().Where(IsRealWrite))
	}
	pair := func(reads, writes int) [2]int { return [2]int{reads, writes} }

	t.Run("a thousand objects", func(t *testing.T) {
		s := In(t, cluster.Env(t))
		Same(t, "create", pair(count(t, s, mixed(1000, 0))), pair(5, 1000))
		Same(t, "unchanged", pair(count(t, s, mixed(1000, 0))), pair(5, 0))
		s.Quietly(func() { s.Apply(mixed(1000, 0)) })
		Same(t, "a tenth changed", pair(count(t, s, mixed(1000, 100))), pair(5, 100))
		s.Edit("deployment/o999", "{spec: {template: {spec: {containers: [{name: app, image: drifted}]}}}}")
		Same(t, "one drifted", pair(count(t, s, mixed(1000, 100))), pair(5, 1))
	})
	t.Run("an unchanged set", func(t *testing.T) {
		s := In(t, cluster.Env(t))
		count(t, s, mixed(100, 0), app)
		Same(t, "requests", pair(count(t, s, mixed(100, 0), app)), pair(7, 0))
	})
	t.Run("one object", func(t *testing.T) {
		s := In(t, cluster.Env(t))
		Same(t, "create", pair(count(t, s, mixed(1, 0))), pair(1, 1))
		Same(t, "unchanged", pair(count(t, s, mixed(1, 0))), pair(1, 0))
		Same(t, "changed", pair(count(t, s, mixed(1, 1))), pair(1, 1))
	})
	t.Run("a few objects among ten thousand", func(t *testing.T) {
		s := In(t, cluster.Env(t))
		var creates errgroup.Group
		creates.SetLimit(32)
		for i := range 10_000 {
			creates.Go(func() error {
				_, err := s.Client.CoreV1().ConfigMaps(s.Namespace).Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("crowd", i)}}, metav1.CreateOptions{})
				return err
			})
		}
		Must(t, creates.Wait())
		var documents []string
		for i := range 20 {
			if documents = append(documents, ConfigMap(fmt.Sprint("few", i), "")); i != 2 && i != 19 {
				continue
			}
			s.Via.Reset()
			s.Apply(Join(documents...))
			received := 0
			for _, r := range s.Via.Requests() {
				received += r.BytesOut
			}
			if lists := s.Via.Requests().Where(func(r proxy.Request) bool { return r.Verb == "list" }); received > 100_000 || i == 2 && len(lists) > 0 {
				t.Errorf("%d objects: %d bytes, lists:\n%s", i+1, received, lists)
			}
		}
	})
}

func TestATeardownReadsEverythingInOneRoundTrip(t *testing.T) {
	t.Parallel()
	s := New(t)
	documents := Join(ConfigMap("settings", ""), "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS}}")
	s.Apply(documents)
	// No read is answered until all have arrived: those of the two objects, and the guard's lists of
	// the namespace's claims, all claims, volumes, Namespaces and CRDs.
	const reads = 7
	isOwnRead := func(r proxy.Request) bool { // The guard also reads the owners of other tests' claims.
		return r.Verb == "list" || r.Name == "settings" || r.Name == s.Namespace
	}
	var arrived atomic.Int64
	all := make(chan struct{})
	s.Via.SetHook(proxy.Every(func(r proxy.Request) bool { return isOwnRead(r) && !r.IsWrite() }, func(proxy.Request) proxy.Action {
		if arrived.Add(1) == reads {
			close(all)
		}
		return proxy.Block(all)
	}))
	queue := applier.New()
	queue.Delete(s.Read(documents)...)
	_, err := s.Run(queue)
	Must(t, err)
	Same(t, "reads", arrived.Load(), reads)
	s.Absent("configmap/settings")
}

func TestATeardownDoesNotWaitForAListThatItDoesNotNeed(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Via.SetHook(proxy.Every(func(r proxy.Request) bool { return r.Resource == "persistentvolumeclaims" }, proxy.Do(proxy.Block(nil))))
	queue := applier.New()
	queue.Delete(s.Read(ConfigMap("absent", ""), ConfigMap("gone", ""))...)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	_, err := queue.Run(ctx, s.Davit, applier.Namespace(s.Namespace))
	Must(t, errors.Join(err, ctx.Err()))
}

func TestConcurrencyIsBounded(t *testing.T) {
	t.Parallel()
	s := New(t)
	const limit = 3
	var arrived, finished atomic.Int64
	full := make(chan struct{})
	s.Via.SetHook(proxy.Every(IsRealWrite, func(proxy.Request) proxy.Action {
		n := arrived.Add(1)
		if n == limit {
			close(full)
		}
		if n-finished.Load() > limit {
			t.Errorf("%d writes at once", n-finished.Load())
		}
		return proxy.Block(full)
	}))
	var documents []string
	for i := range 30 {
		documents = append(documents, ConfigMap(fmt.Sprint("c", i), ""))
	}
	s.Apply(Join(documents...), applier.Concurrency(limit), applier.OnProgress(func(applier.Item) { finished.Add(1) }))
}

func TestABatchCompletesUnderPriorityAndFairness(t *testing.T) {
	t.Parallel()
	admin := In(t, harness.Private(t, harness.Options{Plane: controlplane.Options{
		NoControllers: true, APIServerFlags: []string{"--max-requests-inflight=20", "--max-mutating-requests-inflight=10"},
	}}))
	user := admin.User(harness.Rights{Namespace: []rbacv1.PolicyRule{harness.Rule("*", "*", "*")}})
	admin.Apply(Join(
		"{apiVersion: flowcontrol.apiserver.k8s.io/v1, kind: PriorityLevelConfiguration, metadata: {name: narrow}, "+
			"spec: {type: Limited, limited: {nominalConcurrencyShares: 1, borrowingLimitPercent: 0, limitResponse: {type: Reject}}}}",
		"{apiVersion: flowcontrol.apiserver.k8s.io/v1, kind: FlowSchema, metadata: {name: narrow}, spec: {matchingPrecedence: 100, priorityLevelConfiguration: {name: narrow}, "+
			"rules: [{subjects: [{kind: Group, group: {name: 'system:serviceaccounts'}}], resourceRules: [{verbs: ['*'], apiGroups: ['*'], resources: ['*'], namespaces: ['*']}]}]}}"))
	admin.Await("flowschema/narrow", "{.status.conditions[0].reason}", "Found")
	s := admin.As(user)
	s.Apply(mixed(250, 0))
	if shed := s.Via.Requests().Where(func(r proxy.Request) bool { return r.Code == http.StatusTooManyRequests }); len(shed) == 0 {
		t.Error("the server shed no load")
	}
}
