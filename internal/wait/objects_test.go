package wait

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const second = time.Second

func TestAContainerWithNoProbeMustStayUp(t *testing.T) {
	for _, skew := range []time.Duration{0, -time.Hour, time.Hour} {
		inWorld(t, fmt.Sprint("for five seconds, on a node whose clock is off by ", skew), func(w *world) {
			w.skew = skew
			w.begins()
			w.lasts(2500 * time.Millisecond)
			w.starts()
			w.endsAfter(5*second, nil, "1 of 1")
		})
	}
	for ran, steady := range map[time.Duration]time.Duration{0: 10, 4: 10, 8: 16} {
		inWorld(t, fmt.Sprint("for ", steady*second, " after a run of ", ran*second), func(w *world) {
			w.opts.Steady = max(DefaultSteady, (ran+1)*second)
			w.begins()
			w.starts()
			w.lasts(ran * second)
			w.crashes()
			w.starts()
			w.endsAfter(steady*second, nil, "1 of 1")
		})
	}
	inWorld(t, "for ten seconds after a run of days", func(w *world) {
		w.starts()
		w.passes(48 * time.Hour)
		w.crashes()
		w.begins()
		w.starts()
		w.endsAfter(10*second, nil, "1 of 1")
	})
	inWorld(t, "for the rest of the time if it started just before the wait", func(w *world) {
		w.starts()
		w.passes(3 * second)
		w.begins()
		w.endsAfter(3*second, nil, "1 of 1") // the time of its start may have been rounded down
	})
	inWorld(t, "and a crash loop uses up its grace while it runs", func(w *world) {
		w.begins()
		for range 3 {
			w.starts()
			w.lasts(2 * second)
			w.crashes()
			w.lasts(10 * second)
		}
		w.endsAfter(11*second, ErrStuck, "code 3")
	})
	inWorld(t, "and says so at the timeout", func(w *world) {
		w.opts.Timeout = 3 * second
		w.begins()
		w.starts()
		w.endsAfter(3*second, ErrTimedOut, "container app has no readiness probe, so it must stay up for 5s")
	})
}

func TestWhatCostsNoExtraTime(t *testing.T) {
	for name, prepare := range map[string]func(*world){
		"a readiness probe": func(w *world) { w.pod.Spec.Containers[0].ReadinessProbe = &corev1.Probe{} },
		"a startup probe":   func(w *world) { w.pod.Spec.Containers[0].StartupProbe = &corev1.Probe{} },
		"the rule off":      func(w *world) { w.opts.Steady = 0 },
	} {
		inWorld(t, name, func(w *world) {
			prepare(w)
			w.begins()
			w.starts()
			w.endsAfter(0, nil, "1 of 1")
		})
	}
	inWorld(t, "a pod that has long been up, after a restart too", func(w *world) {
		w.starts()
		w.crashes()
		w.starts()
		w.passes(time.Minute)
		w.begins()
		w.endsAfter(0, nil, "1 of 1")
	})
}

func TestASilentWatchDecidesNothing(t *testing.T) {
	inWorld(t, "it is noticed", func(w *world) {
		w.opts.Steady = 0
		w.silenceWatches()
		w.begins()
		w.starts()
		w.endsAfter(11*second, nil, "1 of 1")
	})
	inWorld(t, "a timeout reads afresh", func(w *world) {
		w.opts.Timeout = 8 * second
		w.silenceWatches()
		w.begins()
		w.starts()
		w.endsAfter(8*second, nil, "1 of 1")
	})
	inWorld(t, "a success reads afresh", func(w *world) {
		w.silenceWatches()
		w.starts()
		w.begins()
		w.lasts(2 * second)
		w.crashes()
		w.endsAfter(48*second, ErrStuck, "CrashLoopBackOff")
	})
}

func TestNoGraceRunsWhileSomethingMayYetSupply(t *testing.T) {
	inWorld(t, "a Secret, past the progress deadline too", func(w *world) {
		w.waiting("CreateContainerConfigError", `secret "tls" not found`)
		w.begins(doneAt(time.Now().Add(4 * time.Minute)))
		w.lasts(time.Minute)
		w.missesDeadline()
		w.endsAfter(3*time.Minute+30*second, ErrStuck, "tls")
	})
	inWorld(t, "the secret of a registry", func(w *world) {
		w.waiting("ImagePullBackOff", "")
		w.records(w.pod, "Pod", "FailedToRetrieveImagePullSecret", "Unable to retrieve some image pull secrets (registry); attempting to pull the image may not succeed.")
		w.begins(doneAt(time.Now().Add(time.Minute)))
		w.endsAfter(80*second, ErrStuck, "registry")
	})
	inWorld(t, "but not an image", func(w *world) {
		w.waiting("ImagePullBackOff", "")
		w.begins(doneAt(time.Now().Add(time.Hour)))
		w.endsAfter(20*second, ErrStuck, "ImagePullBackOff")
	})
}

func TestAFailureFromBeforeTheRunCountsOnceItIsTriedAgain(t *testing.T) {
	crashLoop := func(w *world) {
		w.starts()
		w.crashes()
		w.missesDeadline()
		w.runBegins()
		w.lasts(5 * time.Minute)
		w.starts()
	}
	inWorld(t, "a crash that the run has mended", func(w *world) {
		crashLoop(w)
		w.endsAfter(10*second, nil, "1 of 1")
	})
	inWorld(t, "a crash that it has not", func(w *world) {
		crashLoop(w)
		w.crashes()
		w.endsAfter(45*second, ErrStuck, "code 3")
	})
	inWorld(t, "the end of a run that began before it", func(w *world) {
		w.starts()
		w.passes(time.Minute)
		w.crashes()
		w.starts()
		w.opts.RunBegan = time.Now()
		w.begins()
		w.crashes()
		w.lasts(5 * time.Minute)
	})
	inWorld(t, "a pull", func(w *world) {
		w.waiting("ImagePullBackOff", "")
		w.runBegins()
		w.lasts(5 * time.Minute)
		w.waiting("ErrImagePull", "denied")
		w.waiting("ImagePullBackOff", "")
		w.endsAfter(20*second, ErrStuck, "ImagePullBackOff")
	})
	inWorld(t, "a key of a ConfigMap", func(w *world) {
		const message = "couldn't find key url in ConfigMap ns/settings"
		w.waiting("CreateContainerConfigError", message)
		w.records(w.pod, "Pod", "Failed", "Error: "+message)
		w.runBegins()
		w.lasts(2 * time.Minute)
		w.records(w.pod, "Pod", "Failed", "Error: "+message)
		w.endsAfter(30*second, ErrStuck, "url")
	})
	refused := func(w *world, message string) {
		if err := w.client.CoreV1().Pods("ns").Delete(w.t.Context(), w.pod.Name, metav1.DeleteOptions{}); err != nil {
			w.t.Fatal(err)
		}
		w.set.Status.Replicas, w.web.Status.Replicas, w.web.Status.UpdatedReplicas = 0, 0, 0
		w.store(w.set)
		w.records(w.set, "ReplicaSet", "FailedCreate", message)
		w.missesDeadline()
	}
	inWorld(t, "a quota", func(w *world) {
		refused(w, "exceeded quota: pods")
		w.runBegins()
		w.lasts(5 * time.Minute)
		w.records(w.set, "ReplicaSet", "FailedCreate", "exceeded quota: pods")
		w.endsAfter(time.Minute, ErrStuck, "quota")
	})
	inWorld(t, "an account that the run has added", func(w *world) {
		refused(w, `serviceaccount "runner" not found`)
		w.store(&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "runner", Namespace: "ns"}})
		w.runBegins()
		w.endsAfter(10*time.Minute, ErrTimedOut, "now exists")
	})
	inWorld(t, "but an account that is still missing counts at once", func(w *world) {
		refused(w, `serviceaccount "runner" not found`)
		w.runBegins()
		w.endsAfter(30*second, ErrStuck, "runner")
	})
	inWorld(t, "and so does the failure of a pod that the run has made", func(w *world) {
		w.waiting("ImagePullBackOff", "")
		w.opts.RunBegan = time.Now()
		w.begins()
		w.endsAfter(20*second, ErrStuck, "ImagePullBackOff")
	})
}
