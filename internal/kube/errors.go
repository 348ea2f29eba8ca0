package kube

import (
	"context"
	"errors"
	"net"
	"net/http"
	"slices"

	jujuerrors "github.com/juju/errors"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/printable"
)

// Classify makes err answer errors.Is for the juju kind that fits it.
func Classify(err error) error {
	if err == nil {
		return nil
	}
	if _, fromServer := err.(apierrors.APIStatus); fromServer && printable.Escape(err.Error()) != err.Error() {
		err = oneLine{err}
	}
	switch StatusOf(err).Code {
	case http.StatusNotFound:
		return jujuerrors.WithType(err, jujuerrors.NotFound)
	case http.StatusBadRequest, http.StatusUnprocessableEntity, http.StatusRequestEntityTooLarge:
		return jujuerrors.WithType(err, jujuerrors.NotValid)
	case http.StatusMethodNotAllowed, http.StatusUnsupportedMediaType, http.StatusNotAcceptable:
		return jujuerrors.WithType(err, jujuerrors.NotSupported)
	case http.StatusUnauthorized:
		return jujuerrors.WithType(err, jujuerrors.Unauthorized)
	case http.StatusForbidden:
		return jujuerrors.WithType(err, jujuerrors.Forbidden)
	}
	if timedOut(err) || apierrors.IsTimeout(err) || apierrors.IsServerTimeout(err) {
		return jujuerrors.WithType(err, jujuerrors.Timeout)
	}
	return err
}

// oneLine is a refusal in which the server repeats a name or a key that has a
// line end, which would pass for the start of another object's error.
type oneLine struct{ error }

func (e oneLine) Error() string { return printable.Escape(e.error.Error()) }
func (e oneLine) Unwrap() error { return e.error }

// StatusOf returns the server's status in err. Its Details are never nil, and
// its Code is 0 when the server did not answer.
func StatusOf(err error) metav1.Status {
	var carrier apierrors.APIStatus
	var status metav1.Status
	if errors.As(err, &carrier) {
		status = carrier.Status()
	}
	if status.Details == nil {
		status.Details = &metav1.StatusDetails{}
	}
	return status
}

func timedOut(err error) bool {
	var netErr net.Error
	return errors.Is(err, context.DeadlineExceeded) || errors.As(err, &netErr) && netErr.Timeout()
}

// IsRace reports whether a write lost to another writer of the same object.
// Contention on a quota is a 409 as well, and is not one.
func IsRace(err error) bool {
	return StatusOf(err).Code == http.StatusConflict && faultOf(err) == permanent
}

// MayHaveLanded reports whether a write that failed with err may have been stored all the same.
func MayHaveLanded(err error) bool {
	if code := StatusOf(err).Code; code != 0 {
		return code >= http.StatusInternalServerError && (faultOf(err) != notReady || isFailedConversion(err))
	}
	var op *net.OpError
	if _, unsent := errors.AsType[*notSent](err); unsent || errors.As(err, &op) && op.Op == "dial" {
		return false
	}
	return faultOf(err) == brokenLink || timedOut(err) || errors.Is(err, context.Canceled) || errors.Is(err, errNotKubernetes)
}

// IsRefusal reports whether the server has refused a write for good: for want of a right, by a quota, or by admission.
func IsRefusal(err error) bool {
	return slices.Contains([]int32{http.StatusBadRequest, http.StatusForbidden, http.StatusUnprocessableEntity}, StatusOf(err).Code)
}
