package wait

import (
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/health"
)

func TestADeclaredFailureFromBeforeTheRunMayHaveBeenMended(t *testing.T) {
	fails := func(w *world, test, message string) {
		w.web.Annotations = map[string]string{health.FailedAnnotation: test}
		w.web.Status.Conditions = []appsv1.DeploymentCondition{{Type: "Broken", Status: corev1.ConditionTrue, Message: message, LastTransitionTime: metav1.Now()}}
		w.store(w.web)
	}
	beginsWithAnother := func(w *world) {
		w.passes(time.Minute)
		w.opts.RunBegan, w.opts.Steady = time.Now(), 0
		w.begins(doneAt(time.Now()))
	}
	inWorld(t, "so the wait goes on until the controller takes it back", func(w *world) {
		fails(w, "condition=Broken", "no account")
		beginsWithAnother(w)
		w.lasts(3 * time.Minute)
		w.web.Status.Conditions = nil
		w.starts()
		w.endsAfter(0, nil, "1 of 1")
	})
	inWorld(t, "or fails anew", func(w *world) {
		fails(w, "condition=Broken", "no account")
		beginsWithAnother(w)
		w.lasts(time.Minute)
		fails(w, "condition=Broken", "no quota")
		w.endsAfter(0, ErrStuck, "no quota")
	})
	inWorld(t, "and one without a time gets the grace of a stall", func(w *world) {
		fails(w, "jsonpath={.status.conditions[0].type}=Broken", "")
		beginsWithAnother(w)
		w.endsAfter(15*second, ErrStuck, "Broken")
	})
	inWorld(t, "but not by a run of that object alone", func(w *world) {
		fails(w, "condition=Broken", "no account")
		w.runBegins()
		w.endsAfter(0, ErrStuck, "no account")
	})
}
