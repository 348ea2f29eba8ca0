package schema

import (
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/tree"
)

// Creatable returns an object that the server has filled in, in a form that it accepts as new.
func Creatable(obj tree.Object) tree.Object {
	obj = Writable(obj)
	switch tree.GVK(obj).GroupKind().String() {
	case "Job.batch":
		return withoutGeneratedSelector(obj)
	case "PersistentVolumeClaim":
		return tree.Without(obj, "metadata", "annotations", "pv.kubernetes.io/bind-completed")
	case "Pod":
		obj = tree.Copy(tree.Without(obj, "spec", "ephemeralContainers"))
		for _, path := range podTerms() {
			eachObject(obj, strings.Split(path, "."), removeAppendedExpressions)
		}
	}
	return obj
}

// withoutGeneratedSelector removes what the server wrote into a Job for its UID.
func withoutGeneratedSelector(job tree.Object) tree.Object {
	if tree.At(job, "spec", "manualSelector") == true {
		return job
	}
	job = tree.Without(job, "spec", "selector")
	for _, key := range []string{"controller-uid", "batch.kubernetes.io/controller-uid", "job-name", "batch.kubernetes.io/job-name"} {
		job = tree.Without(tree.Without(job, "spec", "template", "metadata", "labels", key), "metadata", "labels", key)
	}
	return job
}

// removeAppendedExpressions removes from a term's selector what the server made of its label keys.
// It would append them again, and then refuse the pod for naming a key twice.
func removeAppendedExpressions(term tree.Object) {
	keys, selector := slices.Concat(tree.List(term, "matchLabelKeys"), tree.List(term, "mismatchLabelKeys")), tree.Map(term, "labelSelector")
	if expressions := tree.List(selector, "matchExpressions"); expressions != nil {
		selector["matchExpressions"] = slices.DeleteFunc(expressions, func(expression any) bool {
			fields, _ := expression.(tree.Object)
			return slices.Contains(keys, any(tree.String(fields, "key")))
		})
	}
}

// eachObject visits the objects at a path, in which * stands for each entry of a list.
func eachObject(v any, path []string, visit func(tree.Object)) {
	switch v := v.(type) {
	case []any:
		for _, entry := range v {
			if len(path) > 0 && path[0] == "*" {
				eachObject(entry, path[1:], visit)
			}
		}
	case tree.Object:
		if len(path) == 0 {
			visit(v)
		} else {
			eachObject(v[path[0]], path[1:], visit)
		}
	}
}
