package batch_test

import (
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/applier"
	. "github.com/davit-k8s/davit/test/story"
)

// conversion is the request or the response of a ConversionReview.
type conversion struct {
	UID               string                      `json:"uid"`
	DesiredAPIVersion string                      `json:"desiredAPIVersion,omitempty"`
	Objects           []unstructured.Unstructured `json:"objects,omitempty"`
	ConvertedObjects  []unstructured.Unstructured `json:"convertedObjects,omitempty"`
	Result            metav1.Status               `json:"result"`
}

// conversionWebhook starts a webhook that changes only the version of an object, and returns a CRD's conversion field for it.
func conversionWebhook(t *testing.T) string {
	t.Helper()
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review struct {
			metav1.TypeMeta
			Request  conversion `json:"request"`
			Response conversion `json:"response"`
		}
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		objects := review.Request.Objects
		for i := range objects {
			objects[i].SetAPIVersion(review.Request.DesiredAPIVersion)
		}
		review.Response = conversion{UID: review.Request.UID, ConvertedObjects: objects, Result: metav1.Status{Status: metav1.StatusSuccess}}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(review) // The API server reports a broken answer.
	}))
	t.Cleanup(server.Close)
	bundle := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	return fmt.Sprintf("conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {url: '%s', caBundle: %s}}}", server.URL, bundle)
}

func TestUndoThroughAConversionWebhookIsCheckedInTheOldVersion(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		crd       string
		isPartial bool
	}{
		"the same schema":                    {crd: wideCRD},
		"a default in the new version alone": {crd: strings.Replace(defaultingCRD, ", default: new", "", 1), isPartial: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := New(t)
			s.Apply(Join(strings.Replace(wideCRD, "name: v2, served: true", "name: v2, served: false", 1), Gadget("one", "a: x")))
			crd := strings.Replace(c.crd, "scope: Namespaced", "scope: Namespaced, "+conversionWebhook(t), 1)
			_, err := s.Try(failingUpgrade(crd, strings.Replace(Gadget("one", "a: z"), "/v1", "/v2", 1)))
			Mentions(t, err, "refused")
			Same(t, "partial", errors.Is(err, applier.ErrPartial), c.isPartial)
			s.Expect(gadget, "{.spec.a}", "x")
			if c.isPartial {
				Mentions(t, err, "not as it was in version v1")
			}
		})
	}
}
