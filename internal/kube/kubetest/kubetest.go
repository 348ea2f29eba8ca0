// Package kubetest gives quick tests a real client whose requests a function answers.
// It opens no socket, so it works inside testing/synctest.
package kubetest

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/tree"
)

// Server answers one request, whose body may be nil. An error of package
// apierrors becomes the server's status, and any other error a broken link.
type Server func(r *http.Request, body tree.Object) (tree.Object, error)

// RoundTrip implements http.RoundTripper.
func (s Server) RoundTrip(r *http.Request) (*http.Response, error) {
	var body tree.Object
	if r.Body != nil {
		data, _ := io.ReadAll(r.Body) // it is in memory
		body, _ = tree.Decode(data)
	}
	answer, err := s(r, body)
	code := http.StatusOK
	data, _ := json.Marshal(answer) // a tree can always be encoded
	if refusal, ok := errors.AsType[*apierrors.StatusError](err); ok {
		status := refusal.Status()
		status.TypeMeta, code = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}, int(status.Code)
		data, _ = json.Marshal(status)
	} else if err != nil {
		return nil, err
	}
	header := http.Header{"Content-Type": {"application/json"}}
	return &http.Response{StatusCode: code, Header: header, Body: io.NopCloser(bytes.NewReader(data))}, nil
}

// API returns an API in front of s.
func (s Server) API(t testing.TB) *kube.API {
	client, err := kubernetes.NewForConfig(&rest.Config{Host: "http://127.0.0.1:1", Transport: s, QPS: -1})
	if err != nil {
		t.Fatal(err)
	}
	return kube.New(client, kube.Options{})
}

// Refusal returns the server's error with a code and a message.
func Refusal(code int32, message string) error {
	err := apierrors.NewGenericServerResponse(int(code), "", metav1.SchemeGroupVersion.WithResource("things").GroupResource(), "name", "", 0, false)
	err.ErrStatus.Message = message
	return err
}
