package observe

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/secret"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/internal/uses"
	"github.com/davit-k8s/davit/status"
)

// Mask hides the values of Secrets in what programs have said: in logs, and in the messages that
// quote a container, a probe or an operator. It is for one goroutine, and its zero value hides nothing.
type Mask struct {
	// Scrub hides further values in a text. It may be nil.
	Scrub func(string) string
	// ReadSecret returns a Secret that a pod names, or nil if that may not be read. It may be nil.
	ReadSecret func(namespace, name string) *corev1.Secret

	asked    map[types.NamespacedName]bool
	secrets  []*corev1.Secret
	scrubber func(string) string // of the secrets, or nil until it is needed
}

// Learn adds the values of the Secrets among the observed objects.
func (m *Mask) Learn(seen ...Observation) {
	for _, each := range seen {
		if s, ok := each.Object.(*corev1.Secret); ok && !slices.Contains(m.secrets, s) {
			m.secrets, m.scrubber = append(m.secrets, s), nil
		}
	}
}

// SecretsThrough returns a [Mask.ReadSecret].
func SecretsThrough(ctx context.Context, client kubernetes.Interface) func(namespace, name string) *corev1.Secret {
	return func(namespace, name string) *corev1.Secret {
		found, err := client.CoreV1().Secrets(namespace).Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return nil
		}
		return found
	}
}

// learnOwn adds the values of the Secrets that a pod reads. It asks for each once.
func (m *Mask) learnOwn(namespace string, pod *corev1.PodSpec) {
	if m.ReadSecret == nil || pod == nil {
		return
	}
	if m.asked == nil {
		m.asked = map[types.NamespacedName]bool{}
	}
	spec, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(pod) // which cannot fail for a pod's spec
	for _, name := range uses.SecretsOf(spec) {
		if key := (types.NamespacedName{Namespace: namespace, Name: name}); !m.asked[key] {
			m.asked[key] = true
			if found := m.ReadSecret(namespace, name); found != nil {
				m.Learn(Observation{Object: found})
			}
		}
	}
}

// Text returns a text without the values.
func (m *Mask) Text(text string) string {
	if m.Scrub != nil {
		text = m.Scrub(text)
	}
	if m.scrubber == nil {
		secrets := make([]tree.Object, len(m.secrets))
		for i, s := range m.secrets {
			secrets[i], _ = runtime.DefaultUnstructuredConverter.ToUnstructured(s) // which cannot fail for a Secret
			secrets[i]["apiVersion"], secrets[i]["kind"] = "v1", "Secret"          // A typed client leaves these out.
		}
		m.scrubber = secret.Scrubber(secrets...)
	}
	return m.scrubber(text)
}

// Report returns an observation's report without the values. What Kubernetes and davit say of a
// built-in object stays as it is, since a value such as a user's name is often a container's name too.
func (m *Mask) Report(seen Observation) status.Report {
	for _, cause := range seen.Report.Causes {
		isAmong := func(pod *corev1.Pod) bool { return slices.Contains(cause.Pods, pod.Name) }
		if at := slices.IndexFunc(seen.Pods, isAmong); at >= 0 && quotesProgram(cause) && strings.Contains(cause.Message, ": ") {
			m.learnOwn(seen.Pods[at].Namespace, &seen.Pods[at].Spec)
		}
	}
	_, isCustom := seen.Object.(*unstructured.Unstructured)
	return m.report(seen.Report, isCustom)
}

// ForeignReport is [Mask.Report] for a report whose every word may come from another program.
func (m *Mask) ForeignReport(report status.Report) status.Report { return m.report(report, true) }

func (m *Mask) report(report status.Report, isForeign bool) status.Report {
	report.Causes, report.Pods = slices.Clone(report.Causes), slices.Clone(report.Pods)
	for i := range report.Causes {
		switch cause := &report.Causes[i]; {
		case isForeign:
			cause.Message, cause.Reason = m.Text(cause.Message), m.Text(cause.Reason)
		case quotesProgram(*cause):
			if what, quoted, found := strings.Cut(cause.Message, ": "); found {
				masked := what + ": " + m.Text(quoted)
				report.Message, cause.Message = strings.ReplaceAll(report.Message, cause.Message, masked), masked
			}
		}
	}
	if isForeign {
		report.Message = m.Text(report.Message)
	}
	for i := range report.Pods {
		report.Pods[i].Report = m.report(report.Pods[i].Report, isForeign)
	}
	return report
}

// quotesProgram reports whether a cause may hold a container's last words, or the output of its probe or hook.
func quotesProgram(cause status.Cause) bool {
	return cause.Container != "" && cause.Class != status.ClassImage && cause.Class != status.ClassMissing
}
