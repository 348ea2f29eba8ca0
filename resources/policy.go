package resources

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/policy"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/internal/write"
)

// policyOf returns what a batch has decided for an Apply, or else what the declaration's own annotations say.
func policyOf(r run.Run, ref meta.Ref, request write.Request) (p policy.Policy, warnings []string, err error) {
	if request.Base != nil { // the edits of an observation are meant as they are
		return p, nil, nil
	}
	p, warnings, err = policy.Of(request.Intent)
	switch {
	case err != nil:
		return p, nil, notValid("%w", err)
	case r.Policy != nil && r.Policy.ID == ref.ID():
		return r.Policy.Policy, warnings, nil
	case p.Update == policy.Once:
		return p, nil, notValid("it can run once only in a set, which remembers that it has")
	}
	return p, warnings, nil
}

// follow makes an Apply's request and options do what a policy says.
func follow(p policy.Policy, request *write.Request, o *write.ApplyOptions) {
	switch p.Update {
	case policy.Never:
		o.CreateOnly = true
	case policy.Always:
		o.Replace, o.Propagation = true, metav1.DeletePropagationBackground
	case policy.RecreateOrphan:
		o.Recreate, o.Propagation = true, metav1.DeletePropagationOrphan
	case policy.Recreate:
		o.Recreate = true
	}
	if len(p.Ignore) == 0 {
		return
	}
	intent := request.Intent
	request.Intent = p.WithoutIgnored(intent)
	o.KeepIgnored = func(from, target tree.Object) tree.Object { return p.KeepIgnored(target, from, intent) }
}
