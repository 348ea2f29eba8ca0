package fakecluster

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	k8stesting "k8s.io/client-go/testing"

	"github.com/davit-k8s/davit/internal/tree"
)

// delete takes foreground propagation for background, since the dependants are gone when it returns.
func (r request) delete(name string, options metav1.DeleteOptions) error {
	live, err := r.get(name)
	if err != nil {
		return err
	}
	var uid, version string
	if wanted := options.Preconditions; wanted != nil && wanted.UID != nil {
		uid = string(*wanted.UID)
	}
	if wanted := options.Preconditions; wanted != nil && wanted.ResourceVersion != nil {
		version = *wanted.ResourceVersion
	}
	if err := r.checkPreconditions(live, uid, version); err != nil || len(options.DryRun) > 0 {
		return err
	}
	if policy := options.PropagationPolicy; policy != nil && *policy == metav1.DeletePropagationOrphan {
		r.cluster.eachDependant(live, func(resource schema.GroupResource, dependant tree.Object) {
			r.cluster.store(watch.Modified, resource, withoutOwner(dependant, live))
		})
	}
	r.cluster.remove(r.kind.resource(), live)
	return nil
}

func (r request) deleteAll(restrictions k8stesting.ListRestrictions, options metav1.DeleteOptions) error {
	for _, obj := range r.cluster.listWhere(r.kind.resource(), r.selection(restrictions).matches) {
		if err := r.delete(tree.Name(obj), options); err != nil {
			return err
		}
	}
	return nil
}

// remove deletes an object, or marks it as terminating while it has finalizers.
func (c *Cluster) remove(resource schema.GroupResource, obj tree.Object) {
	switch {
	case !hasFinalizers(obj):
		c.store(watch.Deleted, resource, obj)
	case !tree.Terminating(obj):
		c.store(watch.Modified, resource, tree.With(obj, timestamp(), "metadata", "deletionTimestamp"))
	}
}

// collectGarbage deletes what goes with an object that is gone: the dependants that have no other owner,
// the content of a Namespace, and the objects of a CRD.
func (c *Cluster) collectGarbage(resource schema.GroupResource, gone tree.Object) {
	c.eachDependant(gone, func(resource schema.GroupResource, dependant tree.Object) {
		if len(ownersOf(dependant)) == 1 {
			c.remove(resource, dependant)
		} else {
			c.store(watch.Modified, resource, withoutOwner(dependant, gone))
		}
	})
	switch resource {
	case namespaces:
		for _, content := range c.resources() {
			for _, obj := range c.list(content, tree.Name(gone)) {
				c.remove(content, obj)
			}
		}
	case definitions:
		defined := schema.GroupResource{Group: tree.String(gone, "spec", "group"), Resource: tree.String(gone, "spec", "names", "plural")}
		for _, obj := range c.list(defined, "") {
			c.store(watch.Deleted, defined, obj)
		}
	}
}

func (c *Cluster) eachDependant(owner tree.Object, visit func(schema.GroupResource, tree.Object)) {
	isOwned := func(obj tree.Object) bool { return slices.ContainsFunc(ownersOf(obj), refersTo(owner)) }
	for _, resource := range c.resources() {
		for _, dependant := range c.listWhere(resource, isOwned) {
			visit(resource, dependant)
		}
	}
}

func ownersOf(obj tree.Object) []any { return tree.List(obj, "metadata", "ownerReferences") }

func refersTo(owner tree.Object) func(any) bool {
	return func(reference any) bool {
		fields, _ := reference.(tree.Object)
		return fields["uid"] == tree.UID(owner)
	}
}

func withoutOwner(obj, owner tree.Object) tree.Object {
	others := slices.DeleteFunc(slices.Clone(ownersOf(obj)), refersTo(owner))
	if len(others) == 0 {
		return tree.Without(obj, "metadata", "ownerReferences")
	}
	return tree.With(obj, others, "metadata", "ownerReferences")
}
