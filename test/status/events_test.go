package status_test

import (
	"context"
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/test/harness"
)

func (p place) record(namespace, reason string, about corev1.ObjectReference) {
	p.t.Helper()
	event := &corev1.Event{ObjectMeta: metav1.ObjectMeta{GenerateName: "event-"}, InvolvedObject: about, Reason: reason}
	_, err := p.Client.CoreV1().Events(namespace).Create(p.t.Context(), event, metav1.CreateOptions{})
	p.must(err)
}

func TestEventsOfAClusterScopedObjectWithAnOddName(t *testing.T) {
	p := newPlace(t)
	name := p.Namespace + `:a,b=c\d`
	role := resources.New(&rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: name}})
	p.apply(role)
	p.record("default", "Earlier", corev1.ObjectReference{Kind: "ClusterRole", Name: name, UID: "earlier"})
	p.record("default", "Wanted", corev1.ObjectReference{Kind: "ClusterRole", Name: name, UID: role.Value.UID})
	list, err := role.Events(t.Context(), p.Client)
	if err != nil || len(list) != 1 || list[0].Reason != "Wanted" {
		t.Errorf("got %v, %v", list, err)
	}
}

func TestEventsArePaged(t *testing.T) {
	p := newPlace(t)
	settings := resources.New(&corev1.ConfigMap{ObjectMeta: p.meta("settings")})
	p.apply(settings)
	const total = 520
	for i := range total {
		p.record(p.Namespace, fmt.Sprint("E", i), corev1.ObjectReference{Kind: "ConfigMap", Namespace: p.Namespace, Name: "settings", UID: settings.Value.UID})
	}
	list, err := settings.Events(t.Context(), p.Client)
	oldestFirst := slices.IsSortedFunc(list, func(a, b corev1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) })
	if err != nil || len(list) != total || !oldestFirst {
		t.Errorf("got %d events, sorted %t, %v", len(list), oldestFirst, err)
	}
}

func TestFollowEventsIntoNewPodsAcrossADroppedConnection(t *testing.T) {
	p := newPlace(t)
	web := p.deployment("web", "app:v1")
	p.install(web)
	via := p.Proxy()
	ctx, cancel := context.WithTimeout(t.Context(), harness.Timeout)
	defer cancel()
	seen := map[string]bool{}
	for event, err := range resources.FollowEvents(ctx, via.Client, web.Clone(), resources.OwnedPods(true)) {
		p.must(err)
		key := fmt.Sprint(event.Name, event.Count)
		if seen[key] {
			t.Errorf("%s came twice", key)
		}
		switch seen[key] = true; {
		case len(seen) == 1:
			web.Value.Spec.Template.Spec.Containers[0].Image = "app:missing"
			p.apply(web)
		case event.Reason == "Pulling":
			via.DropConnections()
		case event.InvolvedObject.Kind == "Pod" && event.Reason == "BackOff":
			return
		}
	}
	t.Error("the new pod's back-off never came")
}
