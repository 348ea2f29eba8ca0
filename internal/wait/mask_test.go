package wait

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/meta"
)

func TestAContainersLastWordsHoldNoValueOfASecret(t *testing.T) {
	const password = "correct-horse-battery"
	for name, c := range map[string]struct{ said, want string }{
		"whole": {"cannot log in with " + password, "container app exited with code 3: cannot log in with ***"},
		"cut":   {strings.Repeat("x", 185) + password + strings.Repeat("x", 400), "x*** ... x"},
	} {
		inWorld(t, name, func(w *world) {
			// The second value is also in davit's own words, which stay.
			w.store(&corev1.Secret{
				TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}, ObjectMeta: metav1.ObjectMeta{Name: "db", Namespace: "ns"},
				Data: map[string][]byte{"password": []byte(password), "user": []byte("container")},
			})
			var told []State
			w.opts.Observer.Judge.PodReports = true
			w.opts.OnChange = func(_ int, state State) { told = append(told, state) }
			w.enter(corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 3, Message: c.said}})
			w.waiting("CrashLoopBackOff", "")
			w.begins(Target{Ref: meta.MustBuiltin("", "Secret").Ref("ns", "db")})
			w.endsAfter(45*second, ErrStuck, c.want)
			if all := fmt.Sprintf("%+v", append(told, w.states...)); strings.Contains(all, "correct") {
				w.t.Errorf("the value shows in %s", all)
			}
		})
	}
}
