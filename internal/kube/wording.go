package kube

import (
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/meta"
)

// This file is the one place that reads the server's messages, for the cases that have no reason code of their own.

func says(message string, wordings ...string) bool {
	return slices.ContainsFunc(wordings, func(wording string) bool { return strings.Contains(message, wording) })
}

// faultOf tells what a failure means for retrying.
func faultOf(err error) fault {
	status := StatusOf(err)
	switch code, message := status.Code, status.Message; {
	case code == http.StatusTooManyRequests:
		return throttled
	case code == http.StatusConflict && status.Details.Kind == "resourcequotas" && says(message, "the object has been modified"):
		return contended
	case code == http.StatusForbidden && says(message, "status unknown for quota", `serviceaccount "default" not found`),
		code == http.StatusInternalServerError && says(message, "failed calling webhook"), isFailedConversion(err):
		return notReady
	case code == http.StatusInternalServerError && says(message, "admission webhook", "request is too large", "larger than max"):
		return permanent
	case code >= http.StatusInternalServerError && code != http.StatusNotImplemented:
		return serverError
	case code == 0 && timedOut(err) && strings.Contains(err.Error(), "TLS handshake timeout"): // net/http keeps its type to itself.
		return starting
	case code == 0 && isBrokenLink(err):
		return brokenLink
	}
	return permanent
}

// isFailedConversion reports whether a conversion webhook has failed. The server converts its answer too, after it has stored a write.
func isFailedConversion(err error) bool {
	status := StatusOf(err)
	return status.Code == http.StatusInternalServerError && says(status.Message, "conversion webhook for")
}

var refusals = [...]struct {
	refuser  errkind.Refuser
	wordings []string
}{
	{errkind.ByAdmission, []string{"admission webhook", "ValidatingAdmissionPolicy", "AdmissionPolicy '", "policy '"}},
	{errkind.ByQuota, []string{"exceeded quota", "failed quota"}},
	{errkind.ByLimitRange, []string{" usage per ", " to request ratio per "}},
	{errkind.ByNamespaceRules, []string{"violates PodSecurity", "because it is being terminated"}},
	{errkind.ByAuthorizer, []string{" resource \"", "attempting to grant RBAC permissions"}},
	{errkind.ByReference, []string{"error looking up service account", "no PriorityClass with name", "RuntimeClass \"", "must support resize"}},
	{errkind.ByAllocator, []string{"already allocated"}},
}

// RefuserOf tells which part of the server has refused a write.
func RefuserOf(err error) errkind.Refuser {
	status := StatusOf(err)
	if status.Code < http.StatusBadRequest || faultOf(err) != permanent {
		return errkind.UnknownRefuser
	}
	for _, row := range refusals {
		if says(status.Message, row.wordings...) {
			return row.refuser
		}
	}
	if apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) {
		return errkind.BySchema
	}
	return errkind.UnknownRefuser
}

// isUnserved tells the 404 for a path that no handler has from the 404 for an
// absent object, which names the object. Admission may refuse with any code.
func isUnserved(err error) bool {
	status := StatusOf(err)
	return status.Code == http.StatusNotFound && status.Details.Name == "" && RefuserOf(err) != errkind.ByAdmission
}

// IsGone tells the 404 for the object at ref from one for something that it refers to.
func IsGone(err error, ref meta.Ref) bool {
	details := StatusOf(err).Details
	return apierrors.IsNotFound(err) && details.Name == ref.Name && (details.Kind == ref.Resource || details.Kind == "")
}

// IsFailedTest reports whether a JSON patch was refused by one of its own tests.
func IsFailedTest(err error) bool {
	status := StatusOf(err)
	hasNoDetails := len(status.Details.Causes) == 0 && status.Details.Name == ""
	return status.Code == http.StatusUnprocessableEntity && hasNoDetails && RefuserOf(err) != errkind.ByAdmission
}

// MissingName returns the name of the object for want of which a write was refused, or "".
func MissingName(err error) string {
	if !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
		return ""
	}
	match := missingObject.FindStringSubmatch(StatusOf(err).Message)
	if match == nil {
		return ""
	}
	return match[1] + match[2]
}

// SaysUnknown reports whether the server has refused a write because it does not know a field.
func SaysUnknown(err error, field string) bool {
	return apierrors.IsBadRequest(err) && says(err.Error(), "unknown field "+strconv.Quote(field))
}

// SaysImmutable reports whether a cause is worded as a field that cannot change.
func SaysImmutable(cause metav1.StatusCause) bool {
	return says(cause.Message, "immutable", "may not change", "may not be changed", "cannot change", "cannot be changed", "updates to ")
}

// SaysCannotResize reports whether admission has refused to let a claim grow.
func SaysCannotResize(err error) bool {
	return apierrors.IsForbidden(err) && says(err.Error(), "must support resize")
}

// AllowsChangeTo reports whether a cause that blames a whole spec lists a field among those that may change.
func AllowsChangeTo(cause metav1.StatusCause, field string) bool {
	allowed, _, _ := strings.Cut(cause.Message, "\n")
	names := strings.FieldsFunc(field, func(r rune) bool { return r == '.' || r == '[' })
	return len(names) > 1 && says(allowed, "'"+names[1]+"'") || says(allowed, "."+names[len(names)-1]+"`")
}

// Gist returns a cause without the value that it quotes or the diff that follows it.
func Gist(cause metav1.StatusCause) string {
	message, _, _ := strings.Cut(cause.Message, "\n")
	if i := strings.LastIndex(message, ": "); i >= 0 {
		message = message[i+2:]
	}
	if len(message) > 120 { // a list of what may change
		return ""
	}
	return message
}

var (
	missingObject   = regexp.MustCompile(`"([^"]+)" not found|with name (\S+) was found`)
	deniedByWebhook = regexp.MustCompile(`admission webhook "([^"]+)" denied`)
	deniedByPolicy  = regexp.MustCompile(`ValidatingAdmissionPolicy '[^']+' with binding '([^']+)' denied`)
	unknownField    = regexp.MustCompile(`unknown field "([^"]+)"`)
	quotedPatch     = regexp.MustCompile(`(?s)^.*?patch: Invalid value: "(?:[^"\\]|\\.)*": `)
)

// FaultyField returns the first field that the server's refusal names, or "".
func FaultyField(err error) string {
	status := StatusOf(err)
	if match := unknownField.FindStringSubmatch(status.Message); match != nil {
		return match[1]
	}
	if causes := status.Details.Causes; len(causes) > 0 && causes[0].Field != "patch" {
		return causes[0].Field
	}
	return ""
}

// Scrubbed rebuilds the server's refusal of a write with scrub applied to each
// message, so that no way of unwrapping finds what scrub hides. It also drops the patch or the
// object that the server quotes in full when it cannot decode one.
func Scrubbed(err error, scrub func(string) string) error {
	status := StatusOf(err)
	if status.Code == 0 {
		return err
	}
	details := *status.Details
	details.Causes = slices.DeleteFunc(slices.Clone(details.Causes), func(c metav1.StatusCause) bool { return c.Field == "patch" })
	for i := range details.Causes {
		details.Causes[i].Message = scrub(details.Causes[i].Message)
	}
	status.Details, status.Message = &details, scrub(quotedPatch.ReplaceAllString(status.Message, ""))
	return Classify(&apierrors.StatusError{ErrStatus: status})
}

// NamesRival reports whether admission, in refusing one object, names another. A name alone
// counts for an object of the refused kind. For any other, its namespace or its kind must be named too, perhaps by a short name.
func NamesRival(refusal error, rival, refused meta.ID) bool {
	message := StatusOf(refusal).Message
	if _, reason, found := strings.Cut(message, " denied "); found { // what comes before names the refused object and the policy
		message = reason
	}
	words := strings.FieldsFunc(message, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-./", r)
	})
	has := func(match func(word string) bool) bool {
		return slices.ContainsFunc(words, func(word string) bool { return match(strings.TrimRight(word, ".")) })
	}
	if rival.Namespace != "" && has(func(word string) bool { return strings.HasSuffix("/"+word, "/"+rival.Namespace+"/"+rival.Name) }) {
		return true
	}
	isQualified := has(func(word string) bool {
		kind, name, _ := strings.Cut(word, "/")
		return name == rival.Name && standsFor(kind, rival.Kind)
	})
	isOfItsKind := rival.GroupKind() == refused.GroupKind() || strings.Contains(strings.ToLower(message), strings.ToLower(rival.Kind))
	for i, word := range words {
		if strings.TrimRight(word, ".") == rival.Name && (isOfItsKind || i > 0 && standsFor(words[i-1], rival.Kind)) {
			return true
		}
	}
	return isQualified
}

// standsFor reports whether a word is a kind, its plural or a short name of it, such as svc or vs, with or without the group.
// A short name is made of the kind's first letter and some of the rest, in their order.
func standsFor(word, kind string) bool {
	word, _, _ = strings.Cut(strings.ToLower(word), ".")
	rest := strings.ToLower(kind) + "es"
	if len(word) < 2 || word[0] != rest[0] || slices.Contains([]string{"is", "in", "as", "at", "on", "to", "so"}, word) {
		return false
	}
	for _, letter := range word {
		var isFound bool
		if _, rest, isFound = strings.Cut(rest, string(letter)); !isFound {
			return false
		}
	}
	return true
}

// SaysQuotaIsUsedUp tells a quota that has no room from one that finds fault with the object.
func SaysQuotaIsUsedUp(err error) bool {
	return RefuserOf(err) == errkind.ByQuota && says(StatusOf(err).Message, "exceeded quota")
}

var exceededQuota = regexp.MustCompile(`requested: (\S+), used: (\S+), limited: (\S+)`)

// QuotaShortfall returns how much of each resource has to be freed for a write that a quota has refused.
// It is false if the quota would be too small even if nothing else used it.
func QuotaShortfall(err error) (shortfall map[string]resource.Quantity, canFit bool) {
	match := exceededQuota.FindStringSubmatch(StatusOf(err).Message)
	if match == nil {
		return nil, true
	}
	shortfall, used, limited := quantitiesIn(match[1]), quantitiesIn(match[2]), quantitiesIn(match[3])
	for name, lacking := range shortfall {
		if lacking.Cmp(limited[name]) > 0 {
			return nil, false
		}
		lacking.Add(used[name])
		lacking.Sub(limited[name])
		shortfall[name] = lacking
	}
	return shortfall, true
}

// quantitiesIn reads a list such as "pods=1,requests.cpu=500m".
func quantitiesIn(list string) map[string]resource.Quantity {
	quantities := map[string]resource.Quantity{}
	for entry := range strings.SplitSeq(list, ",") {
		name, text, _ := strings.Cut(entry, "=")
		quantities[name], _ = resource.ParseQuantity(text) // The server has printed it.
	}
	return quantities
}

// PolicyBindingOf returns the name of the binding through which a ValidatingAdmissionPolicy has denied a write, or "".
func PolicyBindingOf(err error) string {
	if match := deniedByPolicy.FindStringSubmatch(StatusOf(err).Message); match != nil {
		return match[1]
	}
	return ""
}

// SaysHostPortIsTaken reports whether that is why the scheduler or the kubelet has no place for a pod.
func SaysHostPortIsTaken(reason, message string) bool {
	return reason == "NodePorts" || says(message, "free ports")
}

// SaysNoDryRun reports whether a dry run was refused only because a webhook has side effects.
func SaysNoDryRun(err error) bool {
	return apierrors.IsBadRequest(err) && says(StatusOf(err).Message, "does not support dry run")
}

// WebhookOf returns the name of the webhook that has denied a write, or "".
func WebhookOf(err error) string {
	if match := deniedByWebhook.FindStringSubmatch(StatusOf(err).Message); match != nil {
		return match[1]
	}
	return ""
}

// IsNamespaceMissing reports whether a write was refused because its namespace does not exist.
func IsNamespaceMissing(err error) bool {
	return apierrors.IsNotFound(err) && StatusOf(err).Details.Kind == "namespaces"
}
