package resources

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// MetadataOf returns a copy of the metadata in a resource's value, such as that of one from [List] or from a set's
// members. It sends no request. Of a resource that neither is nor wraps one of this package, such as a mock,
// it knows only the namespace and the name.
func MetadataOf(r Resource) metav1.ObjectMeta {
	c, isOwn := coreBehind(r)
	if !isOwn {
		id := r.ID()
		return metav1.ObjectMeta{Namespace: id.Namespace, Name: id.Name}
	}
	v := c.value
	shared := metav1.ObjectMeta{
		Name: v.GetName(), GenerateName: v.GetGenerateName(), Namespace: v.GetNamespace(),
		UID: v.GetUID(), ResourceVersion: v.GetResourceVersion(), Generation: v.GetGeneration(),
		CreationTimestamp: v.GetCreationTimestamp(), DeletionTimestamp: v.GetDeletionTimestamp(), DeletionGracePeriodSeconds: v.GetDeletionGracePeriodSeconds(),
		Labels: v.GetLabels(), Annotations: v.GetAnnotations(), OwnerReferences: v.GetOwnerReferences(),
		Finalizers: v.GetFinalizers(), ManagedFields: v.GetManagedFields(),
	}
	return *shared.DeepCopy()
}
