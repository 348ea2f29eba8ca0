package applier

import (
	"context"
	"slices"

	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/kubernetes"
)

// Disown ends a set and leaves its members running, so that another tool can manage them. It deletes the set's
// parent and revisions, and removes davit's labels and annotations from each member.
//
// The fields that davit declared pass to the field manager named by to, such as "kubectl" or "helm", as if that
// manager had applied them. If to is empty they belong to nobody, so any tool can change them and none removes
// them.
//
// Like any run of the set it takes the Lease, and is undone if it fails. A set that does not exist is NotFound,
// and a member with a canary in progress is [resources.ErrConflict]. It takes the options of a run, but
// [Label], [Owner], [Policy], [TakeOver], [TakeFrom], [HelmHooks], [Wait] and a [History] above zero are NotValid.
func Disown(ctx context.Context, client kubernetes.Interface, set, to string, opts ...Option) (Result, error) {
	if faults := metav1validation.ValidateFieldManager(to, field.NewPath("manager")); len(faults) > 0 {
		return Result{}, notValid("%q is not the name of a field manager: %s", to, faults[0].Detail)
	}
	if set == "" {
		return Result{}, notValid("there is no set to disown: none is named")
	}
	o := Resolve(append(slices.Clone(opts), Set(set), DeleteSet(true))...)
	err := refuseOptions("Disown changes nothing but davit's marks, and deletes the history", map[string]bool{
		"Label": len(o.Labels) > 0, "Owner": len(o.Owners) > 0, "Policy": len(o.Policies) > 0, "TakeOver": len(o.TakeOver) > 0,
		"TakeFrom": len(o.TakeFrom) > 0, "HelmHooks": o.HelmHooks, "Wait": o.Wait, "History": o.History != nil && *o.History > 0,
	})
	if err != nil {
		return Result{}, err
	}
	return job{client: client, options: o, heir: &to}.run(ctx)
}
