package proxy

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
)

// Request is one request and what is known of its answer. Treat Query, Header and Body as read-only.
type Request struct {
	Method string
	// Verb is the verb that RBAC checks: get, list, watch, create, update, patch, delete or deletecollection.
	Verb  string
	Path  string
	Query url.Values
	// Group, Resource, Subresource, Namespace and Name come from the path. They are all empty for
	// discovery, and Name is empty for a create.
	Group, Resource, Subresource, Namespace, Name string

	Header      http.Header // without Authorization
	ContentType string
	Body        []byte

	Code     int  // the status that the client was sent; 0 if none
	BytesIn  int  // the size of the request's body
	BytesOut int  // the size of the answer's body so far, as sent, so perhaps compressed
	Done     bool // whether the proxy has finished with the request
}

// IsWrite reports whether the method is one that changes something. A dry run counts.
func (r Request) IsWrite() bool {
	return slices.Contains([]string{http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete}, r.Method)
}

// IsDryRun reports whether the request asks for a dry run, in its query or, for a delete, in its body.
func (r Request) IsDryRun() bool {
	return r.Query.Has("dryRun") || r.Method == http.MethodDelete && deletesDryRun(r.Body)
}

// IsWatch reports whether the request opens a watch.
func (r Request) IsWatch() bool {
	return r.Verb == "watch"
}

// String returns the method, the path and query, and the status.
func (r Request) String() string {
	return fmt.Sprintf("%s %s -> %d", r.Method, &url.URL{Path: r.Path, RawQuery: r.Query.Encode()}, r.Code)
}

// Requests is a list of requests that prints one to a line.
type Requests []Request

// Where returns the requests that match, such as Where(Request.IsWatch).
func (rs Requests) Where(match func(Request) bool) Requests {
	return slices.DeleteFunc(slices.Clone(rs), func(r Request) bool { return !match(r) })
}

// String returns one line for each request.
func (rs Requests) String() string {
	lines := make([]string, len(rs))
	for i, r := range rs {
		lines[i] = r.String()
	}
	return strings.Join(lines, "\n")
}

func newRequest(in *http.Request, body []byte) Request {
	r := Request{
		Method: in.Method, Path: in.URL.Path, Query: in.URL.Query(), Header: in.Header.Clone(),
		ContentType: in.Header.Get("Content-Type"), Body: body, BytesIn: len(body),
	}
	r.Header.Del("Authorization")
	r.parsePath()
	r.Verb = r.verb()
	return r
}

func (r *Request) parsePath() {
	parts := strings.Split(strings.Trim(r.Path, "/"), "/")
	switch {
	case parts[0] == "api" && len(parts) > 2:
		parts = parts[2:]
	case parts[0] == "apis" && len(parts) > 3:
		r.Group, parts = parts[1], parts[3:]
	default:
		return
	}
	// status and finalize are subresources of a Namespace, not resources in it.
	if parts[0] == "namespaces" && len(parts) > 2 && parts[2] != "status" && parts[2] != "finalize" {
		r.Namespace, parts = parts[1], parts[2:]
	}
	parts = append(parts, "", "")
	r.Resource, r.Name, r.Subresource = parts[0], parts[1], parts[2]
}

func (r Request) verb() string {
	collection := r.Resource != "" && r.Name == ""
	watch, _ := strconv.ParseBool(r.Query.Get("watch"))
	switch {
	case r.Method == http.MethodPost:
		return "create"
	case r.Method == http.MethodPut:
		return "update"
	case r.Method == http.MethodDelete && collection:
		return "deletecollection"
	case r.Method == http.MethodGet && collection && watch:
		return "watch"
	case r.Method == http.MethodGet && collection:
		return "list"
	}
	return strings.ToLower(r.Method)
}

// deletesDryRun reads DeleteOptions in JSON or protobuf.
func deletesDryRun(body []byte) bool {
	var options metav1.DeleteOptions
	if json.Unmarshal(body, &options) != nil {
		if _, _, err := scheme.Codecs.UniversalDeserializer().Decode(body, nil, &options); err != nil {
			return false
		}
	}
	return len(options.DryRun) > 0
}
