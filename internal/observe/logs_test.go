package observe

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/davit-k8s/davit/status"
)

func TestLogsAreSafeToShow(t *testing.T) {
	const password = "correct horse"
	long := strings.Repeat("x", logLineLength-5)
	for name, c := range map[string]struct{ served, want string }{
		"the last lines":        {"1\n2\r\n3\n4\n", "2\n3\n4"},
		"control characters":    {"\x1b[2Ja\tb\xff\u202eé\n", `\x1b[2Ja    b�\u202eé`},
		"values":                {"login with " + password + " or Y29ycmVjdCBob3JzZQ== as root\n", "login with *** or *** as [scrubbed]"},
		"a value in a long one": {long + password + "0123456789\n", long + "***01…"},
		"a value at the limit":  {"whole\n" + strings.Repeat("x", logBytes-13) + password + "\n", "whole\n…"},
		"none":                  {"", ""},
	} {
		t.Run(name, func(t *testing.T) {
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if query := r.URL.Query(); c.served == "" || query.Get("previous") != "true" || query.Get("tailLines") != "3" || !strings.HasSuffix(r.URL.Path, "/b/log") {
					w.WriteHeader(http.StatusForbidden)
				}
				_, _ = io.WriteString(w, c.served)
			}))
			defer server.Close()
			pod := func(name string, last *corev1.ContainerStateTerminated) *corev1.Pod {
				return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: "ns"}, Status: corev1.PodStatus{
					ContainerStatuses: []corev1.ContainerStatus{{Name: "app", LastTerminationState: corev1.ContainerState{Terminated: last}}},
				}}
			}
			seen := []Observation{{
				Pods: []*corev1.Pod{pod("a", nil), pod("b", &corev1.ContainerStateTerminated{}), pod("c", &corev1.ContainerStateTerminated{})},
				Report: status.Report{Causes: []status.Cause{
					{Class: status.ClassCrash, Container: "app", Pods: []string{"a", "b", "c"}}, {Class: status.ClassImage, Container: "app", Pods: []string{"b"}},
				}},
			}, {Object: &corev1.Secret{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}, Data: map[string][]byte{"password": []byte(password)}}}}
			logs := &LogReader{Client: kubernetes.NewForConfigOrDie(&rest.Config{Host: server.URL}), Lines: 3, Mask: &Mask{Scrub: strings.NewReplacer("root", "[scrubbed]").Replace}}
			logs.Fill(t.Context(), seen)
			if causes := seen[0].Report.Causes; causes[0].Log != c.want || causes[1].Log != "" {
				t.Errorf("got %q and %q, want %q", causes[0].Log, causes[1].Log, c.want)
			}
		})
	}
}
