package plan

import (
	"cmp"
	"slices"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/internal/uses"
)

const (
	rbacGroup   = "rbac.authorization.k8s.io"
	accountKind = "ServiceAccount"
)

// needs finds out which of some objects each of them cannot do without.
type needs struct {
	objects  []Object
	index    map[meta.ID]int
	bindings map[meta.ID][]int // by subject: an account, or a group
}

func newNeeds(objects []Object, among []int) needs {
	n := needs{objects: objects, index: make(map[meta.ID]int, len(among)), bindings: map[meta.ID][]int{}}
	for _, i := range among {
		o := objects[i]
		n.index[o.ID] = i
		if o.ID.Group != rbacGroup {
			continue
		}
		for _, subject := range subjectsOf(o.ID, o.content()) {
			n.bindings[subject] = append(n.bindings[subject], i)
		}
	}
	return n
}

// subjectsOf returns the accounts, users and groups of a binding.
func subjectsOf(id meta.ID, binding tree.Object) (subjects []meta.ID) {
	for _, entry := range tree.Maps(binding, "subjects") {
		subject := meta.ID{Kind: tree.String(entry, "kind"), Name: tree.String(entry, "name")}
		if subject.Kind == accountKind {
			subject.Namespace = cmp.Or(tree.String(entry, "namespace"), id.Namespace)
		}
		subjects = append(subjects, subject)
	}
	return subjects
}

// roleOf returns the Role or the ClusterRole of a binding.
func roleOf(id meta.ID, binding tree.Object) meta.ID {
	role := meta.ID{Group: rbacGroup, Kind: tree.String(binding, "roleRef", "kind"), Name: tree.String(binding, "roleRef", "name")}
	if role.Kind == "Role" {
		role.Namespace = id.Namespace
	}
	return role
}

// of returns what an object needs directly: its Namespace and CRD, what it refers to, and the rights of its pods.
func (n needs) of(i int) []int {
	o := n.objects[i]
	obj, containers := o.content(), o.containers()
	ids := append(containers[:], uses.NamedBy(obj)...)
	if o.ID.Group == rbacGroup {
		ids = append(ids, roleOf(o.ID, obj))
	}
	var found []int
	if pod := uses.PodSpec(obj); pod != nil {
		account := uses.Account(pod, o.ID.Namespace)
		ids, found = append(ids, account), n.bindingsOf(account)
	}
	for _, id := range ids {
		if needed, ok := n.find(id, o.ID.Namespace); ok && needed != i {
			found = append(found, needed)
		}
	}
	return found
}

// find looks for an object that is cluster-scoped, or else in a namespace.
func (n needs) find(id meta.ID, namespace string) (int, bool) {
	if i, ok := n.index[id]; ok {
		return i, true
	}
	id.Namespace = namespace
	i, ok := n.index[id]
	return i, ok
}

func (n needs) bindingsOf(account meta.ID) []int {
	return slices.Concat(
		n.bindings[account],
		n.bindings[meta.ID{Kind: "User", Name: "system:serviceaccount:" + account.Namespace + ":" + account.Name}],
		n.bindings[meta.ID{Kind: "Group", Name: "system:serviceaccounts:" + account.Namespace}],
		n.bindings[meta.ID{Kind: "Group", Name: "system:serviceaccounts"}],
	)
}
