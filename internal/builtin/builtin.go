// Package builtin knows the kinds of k8s.io/api and no others. Use it in place
// of client-go's global scheme, to which an embedder may add its own kinds.
package builtin

import (
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes/scheme"
)

var private = sync.OnceValue(func() *runtime.Scheme {
	s := runtime.NewScheme()
	utilruntime.Must(scheme.AddToScheme(s))
	return s
})

// Scheme returns a scheme of the built-in kinds. It is shared: add nothing to it.
func Scheme() *runtime.Scheme { return private() }

// IsGroup reports whether an API group is one of k8s.io/api's.
func IsGroup(group string) bool { return private().IsGroupRegistered(group) }
