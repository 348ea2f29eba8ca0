package observe

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/status"
)

func TestAnOperatorsWordsAreMaskedAndTheNameOfWhatIsMissingIsNot(t *testing.T) {
	var mask Mask
	mask.Learn(Observation{Object: &corev1.Secret{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}, Data: map[string][]byte{"user": []byte("shop")}}})
	const missing = `container app cannot start: secret "shop-tls" not found`
	for _, c := range []struct {
		object status.Object
		cause  status.Cause
		want   string
	}{
		{&unstructured.Unstructured{}, status.Cause{Message: "Ready is False: cannot log in as shop"}, "Ready is False: cannot log in as ***"},
		{&corev1.Pod{}, status.Cause{Container: "shop", Message: "container shop is not ready: denied for shop"}, "container shop is not ready: denied for ***"},
		{&corev1.Pod{}, status.Cause{Container: "app", Class: status.ClassMissing, Message: missing}, missing},
	} {
		got := mask.Report(Observation{Object: c.object, Report: status.Report{Message: c.cause.Message, Causes: []status.Cause{c.cause}}})
		if got.Message != c.want || got.Causes[0].Message != c.want {
			t.Errorf("got %+v, want %q", got, c.want)
		}
	}
}
