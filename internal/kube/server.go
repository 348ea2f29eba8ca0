package kube

import (
	"reflect"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// Server is the cluster behind a client.
type Server struct{ client kubernetes.Interface }

// ServerOf returns the server behind a client, which may be nil.
func ServerOf(client kubernetes.Interface) Server { return Server{client} }

// Server returns the server behind the API.
func (a *API) Server() Server { return ServerOf(a.client) }

// Is reports, without a request, whether two clients are the same or have one address.
func (s Server) Is(other Server) bool {
	if s.client == nil || other.client == nil {
		return s.client == nil && other.client == nil
	}
	if reflect.TypeOf(s.client).Kind() == reflect.Pointer && s.client == other.client {
		return true
	}
	address := s.address()
	if address == "" { // Of two fakes, only the clients themselves can tell.
		return !reflect.ValueOf(s.client).Comparable() || s.client == other.client
	}
	return address == other.address()
}

func (s Server) address() string {
	discovery := s.client.Discovery()
	if discovery == nil {
		return ""
	}
	r := discovery.RESTClient()
	if r == nil || r == (*rest.RESTClient)(nil) {
		return ""
	}
	base := r.Get().URL()
	return base.Host + base.Path
}
