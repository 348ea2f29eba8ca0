package proxy_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/davit-k8s/davit/internal/controlplane"
	"github.com/davit-k8s/davit/test/harness"
	"github.com/davit-k8s/davit/test/proxy"
)

func TestMain(m *testing.M) {
	harness.Main(m, harness.Options{Plane: controlplane.Options{NoControllers: true}})
}

func setUp(t *testing.T) (*harness.Env, *harness.Proxy) {
	t.Parallel()
	env := harness.New(t)
	return env, env.Proxy()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func create(ctx context.Context, client kubernetes.Interface, namespace, name string) error {
	_, err := client.CoreV1().ConfigMaps(namespace).Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	return err
}

func exists(t *testing.T, env *harness.Env, name string) bool {
	t.Helper()
	_, err := env.Client.CoreV1().ConfigMaps(env.Namespace).Get(t.Context(), name, metav1.GetOptions{})
	if !apierrors.IsNotFound(err) {
		must(t, err)
	}
	return err == nil
}

func awaitRequest(t *testing.T, via *harness.Proxy, match func(proxy.Request) bool) {
	t.Helper()
	harness.Eventually(t, "the request is recorded", func() error {
		if len(via.Requests().Where(match)) == 0 {
			return fmt.Errorf("the proxy has:\n%s", via.Requests())
		}
		return nil
	})
}

func TestRecordsRequests(t *testing.T) {
	env, via := setUp(t)
	ctx, configMaps := t.Context(), via.Client.CoreV1().ConfigMaps(env.Namespace)
	dryRun := metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}

	must(t, create(ctx, via.Client, env.Namespace, "a"))
	must(t, configMaps.Delete(ctx, "a", dryRun))
	must(t, via.Dynamic.Resource(corev1.SchemeGroupVersion.WithResource("configmaps")).Namespace(env.Namespace).Delete(ctx, "a", dryRun))
	_, err := configMaps.Update(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "a"}}, metav1.UpdateOptions{DryRun: dryRun.DryRun})
	must(t, err)
	must(t, configMaps.Delete(ctx, "a", metav1.DeleteOptions{}))
	_, err = via.Client.AppsV1().DaemonSets("").List(ctx, metav1.ListOptions{})
	must(t, err)
	must(t, via.Client.CoreV1().RESTClient().Get().AbsPath("/api/v1/namespaces/default/status").Do(ctx).Error())
	_, err = via.Client.Discovery().ServerResourcesForGroupVersion("apps/v1")
	must(t, err)

	var got []string
	for _, r := range via.Requests() {
		got = append(got, fmt.Sprintf("%s %s/%s/%s/%s %d write=%t dry=%t", r.Verb, r.Group, r.Resource, r.Name, r.Subresource, r.Code, r.IsWrite(), r.IsDryRun()))
	}
	want := []string{
		"create /configmaps// 201 write=true dry=false",
		"delete /configmaps/a/ 200 write=true dry=true",
		"delete /configmaps/a/ 200 write=true dry=true",
		"update /configmaps/a/ 200 write=true dry=true",
		"delete /configmaps/a/ 200 write=true dry=false",
		"list apps/daemonsets// 200 write=false dry=false",
		"get /namespaces/default/status 200 write=false dry=false",
		"get /// 200 write=false dry=false",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
	if r := via.Writes()[0]; r.Namespace != env.Namespace || r.BytesIn == 0 || r.BytesOut == 0 || r.ContentType == "" {
		t.Errorf("the create's record is incomplete: %#v", r)
	}
	if via.Reset(); len(via.Requests()) > 0 {
		t.Errorf("after a reset, the proxy has:\n%s", via.Requests())
	}
}

func TestSpeaksHTTP2(t *testing.T) {
	_, via := setUp(t)
	client, err := rest.HTTPClientFor(via.Config)
	must(t, err)
	response, err := client.Get(via.Config.Host + "/version")
	must(t, err)
	defer response.Body.Close()
	if response.ProtoMajor != 2 || response.TLS == nil || response.StatusCode != http.StatusOK {
		t.Errorf("got %s over %s", response.Status, response.Proto)
	}
}

func TestWatchStreamsUntilConnectionsDrop(t *testing.T) {
	env, via := setUp(t)
	ctx, cancel := context.WithTimeout(t.Context(), harness.Timeout)
	defer cancel()
	w, err := via.Client.CoreV1().ConfigMaps(env.Namespace).Watch(ctx, metav1.ListOptions{ResourceVersion: "0"})
	must(t, err)

	must(t, create(ctx, env.Client, env.Namespace, "a"))
	if event := <-w.ResultChan(); event.Type != watch.Added {
		t.Fatalf("got the event %v", event)
	}
	awaitRequest(t, via, func(r proxy.Request) bool { return r.IsWatch() && !r.Done && r.BytesOut > 0 })

	via.DropConnections()
	if event, open := <-w.ResultChan(); open && event.Type != watch.Error || ctx.Err() != nil {
		t.Fatalf("the watch went on: %v, %v", event, ctx.Err())
	}
	must(t, create(ctx, via.Client, env.Namespace, "b"))
}

func TestCloseEndsAnOpenWatch(t *testing.T) {
	env, via := setUp(t)
	_, err := via.Client.CoreV1().ConfigMaps(env.Namespace).Watch(t.Context(), metav1.ListOptions{ResourceVersion: "0"})
	must(t, err)
	via.Close()
	awaitRequest(t, via, func(r proxy.Request) bool { return r.IsWatch() && r.Done })
}

func TestDelaySlowsARequest(t *testing.T) {
	env, via := setUp(t)
	const roundTrip = 300 * time.Millisecond
	via.SetDelay(roundTrip)
	began := time.Now()
	must(t, create(t.Context(), via.Client, env.Namespace, "a"))
	if took := time.Since(began); took < roundTrip {
		t.Errorf("the request took %s", took)
	}
}

func TestFaultAtTheSecondWrite(t *testing.T) {
	t.Parallel()
	noAnswer := func(err error) bool { return err != nil && apierrors.ReasonForError(err) == "" }
	tests := map[string]struct {
		action proxy.Action
		is     func(error) bool
		lands  bool
	}{
		"forbidden":             {proxy.Fail(http.StatusForbidden), apierrors.IsForbidden, false},
		"server error":          {proxy.Fail(http.StatusInternalServerError), apierrors.IsInternalError, false},
		"own status":            {proxy.Answer(apierrors.NewResourceExpired("too old").Status()), apierrors.IsResourceExpired, false},
		"dropped":               {proxy.Drop(), noAnswer, false},
		"answer lost":           {proxy.LoseAnswer(), noAnswer, true},
		"throttled and retried": {proxy.Throttle(1), func(err error) bool { return err == nil }, true},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			env, via := setUp(t)
			via.SetHook(proxy.Nth(2, proxy.Request.IsWrite, proxy.Do(test.action)))

			must(t, create(t.Context(), via.Client, env.Namespace, "first"))
			err := create(t.Context(), via.Client, env.Namespace, "second")
			must(t, create(t.Context(), via.Client, env.Namespace, "third"))

			if landed := exists(t, env, "second"); !test.is(err) || landed != test.lands {
				t.Errorf("got the error %v, and landed is %t:\n%s", err, landed, via.Requests())
			}
		})
	}
}

func TestHookWritesFirst(t *testing.T) {
	env, via := setUp(t)
	via.SetHook(proxy.Every(proxy.Request.IsWrite, func(r proxy.Request) proxy.Action {
		if err := create(t.Context(), env.Client, r.Namespace, "a"); err != nil {
			t.Error(err)
		}
		return proxy.Pass()
	}))
	if err := create(t.Context(), via.Client, env.Namespace, "a"); !apierrors.IsAlreadyExists(err) {
		t.Errorf("got %v, want to lose the race", err)
	}
}

func TestBlockedRequestLandsOnlyIfReleased(t *testing.T) {
	env, via := setUp(t)
	release, result := make(chan struct{}), make(chan error, 1)
	via.SetHook(proxy.Do(proxy.Block(release)))

	ctx, cancel := context.WithCancel(t.Context())
	go func() { result <- create(ctx, via.Client, env.Namespace, "abandoned") }()
	awaitRequest(t, via, proxy.Request.IsWrite)
	cancel()
	if err := <-result; !errors.Is(err, context.Canceled) {
		t.Errorf("the abandoned request gave %v", err)
	}
	awaitRequest(t, via, func(r proxy.Request) bool { return r.Done })

	go func() { result <- create(t.Context(), via.Client, env.Namespace, "released") }()
	awaitRequest(t, via, func(r proxy.Request) bool { return !r.Done })
	close(release)
	must(t, <-result)
	if exists(t, env, "abandoned") {
		t.Error("the abandoned request landed")
	}
}
