package claims_test

import (
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/test/harness"
	"github.com/davit-k8s/davit/test/proxy"
	. "github.com/davit-k8s/davit/test/story"
)

// serveWebhook starts a webhook on loopback, and returns its clientConfig. answer fills in the review's response.
func serveWebhook[Review any](t *testing.T, answer func(*Review)) string {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review Review
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		answer(&review)
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(review) // The API server reports a broken answer.
	}))
	t.Cleanup(server.Close)
	bundle := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	return fmt.Sprintf("clientConfig: {url: '%s', caBundle: %s}", server.URL, bundle)
}

// suspendJobs makes admission suspend each new Job of the story's namespace, as a queue does.
func suspendJobs(t *testing.T, s *Story) {
	config := serveWebhook(t, func(review *admissionv1.AdmissionReview) {
		review.Response = &admissionv1.AdmissionResponse{
			UID: review.Request.UID, Allowed: true, PatchType: new(admissionv1.PatchTypeJSONPatch),
			Patch: []byte(`[{"op": "add", "path": "/spec/suspend", "value": true}]`),
		}
	})
	s.Create("{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: $NS}, webhooks: [{" +
		"name: queue.example.test, sideEffects: None, admissionReviewVersions: [v1], namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}}, " +
		"rules: [{apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [CREATE]}], " + config + "}]}")
	harness.Eventually(t, "admission suspends a Job", func() error {
		change, err := s.Read(job(""))[0].Apply(t.Context(), s.Client, resources.Namespace(s.Namespace), resources.DryRun(true))
		if err == nil && s.FieldOf(change.After, "{.spec.suspend}") != "true" {
			return errors.New("it does not")
		}
		return err
	})
}

type conversionReview struct {
	metav1.TypeMeta
	Request struct {
		UID               string                      `json:"uid"`
		DesiredAPIVersion string                      `json:"desiredAPIVersion"`
		Objects           []unstructured.Unstructured `json:"objects"`
	} `json:"request"`
	Response struct {
		UID              string                      `json:"uid"`
		ConvertedObjects []unstructured.Unstructured `json:"convertedObjects"`
		Result           metav1.Status               `json:"result"`
	} `json:"response"`
}

// installOneWayKind installs Gadget with a webhook that cannot convert a stored object to v2 while isBroken is set.
func installOneWayKind(t *testing.T, s *Story, isBroken *atomic.Bool) {
	config := serveWebhook(t, func(review *conversionReview) {
		request, response := review.Request, &review.Response
		response.UID, response.ConvertedObjects, response.Result.Status = request.UID, request.Objects, metav1.StatusSuccess
		for i := range request.Objects {
			request.Objects[i].SetAPIVersion(request.DesiredAPIVersion)
			if isBroken.Load() && strings.HasSuffix(request.DesiredAPIVersion, "/v2") && request.Objects[i].GetUID() != "" {
				response.Result = metav1.Status{Status: metav1.StatusFailure, Message: "out of order"}
			}
		}
	})
	conversion := "conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], " + config + "}}"
	s.Apply(strings.Replace(CRD(AnySpec), "scope: Namespaced", "scope: Namespaced, "+conversion, 1))
}

func TestAWriteWhoseAnswerCannotBeConvertedIsReadBack(t *testing.T) {
	const gadget = "gadgets.v1.$NS.test/one"
	inV2 := strings.Replace(Gadget("one", "a: x"), "/v1", "/v2", 1)
	t.Run("the webhook stays broken", func(t *testing.T) {
		s, isBroken := begin(t), &atomic.Bool{}
		installOneWayKind(t, s, isBroken)
		isBroken.Store(true)
		_, err := s.Try(inV2, quick())
		Mentions(t, err, "out of order")
		s.Present(gadget)
		Same(t, "partial", errors.Is(err, applier.ErrPartial), true)
	})
	t.Run("the webhook recovers", func(t *testing.T) {
		s, isBroken := begin(t), &atomic.Bool{}
		installOneWayKind(t, s, isBroken)
		var hasWritten atomic.Bool
		s.Via.SetHook(proxy.Every(func(r proxy.Request) bool { return r.Resource == "gadgets" }, func(r proxy.Request) proxy.Action {
			isBroken.Store(IsRealWrite(r) && !hasWritten.Swap(true))
			return proxy.Pass()
		}))
		_, err := s.Try(Join(inV2, WithMetadata(Refused(), "annotations: {davit-k8s.github.io/step: '1'}")))
		Mentions(t, err, "spec.replicas")
		Same(t, "the Gadget was written", hasWritten.Load(), true)
		Same(t, "partial", errors.Is(err, applier.ErrPartial), false)
		s.Absent(gadget)
	})
}
