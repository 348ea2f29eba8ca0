package tools_test

import (
	"errors"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/test/harness"
	"github.com/davit-k8s/davit/test/proxy"
	. "github.com/davit-k8s/davit/test/story"
)

// The object is adopted first, so that the take-over is a write of managedFields alone.
func TestATakeOverSurvivesFaultsAndIsUndone(t *testing.T) {
	t.Parallel()
	for name, hook := range map[string]func(w world) proxy.Hook{
		"its answer is lost": func(world) proxy.Hook { return proxy.Nth(1, IsRealWrite, proxy.Do(proxy.LoseAnswer())) },
		"status is written before each try": func(w world) proxy.Hook {
			message := ""
			return proxy.Every(IsRealWrite, func(proxy.Request) proxy.Action {
				message += "x"
				w.Patch("service/web", types.MergePatchType, "{status: {conditions: [{type: Busy, status: 'True', reason: Busy, message: "+message+", lastTransitionTime: '2026-01-01T00:00:00Z'}]}}", "status")
				return proxy.Pass()
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			service := Service("web", "ports: [{port: 80}]")
			w.kubectl(service, "apply", "--server-side").MustSucceed(t)
			w.Apply(service)
			before := w.ownership("service/web")

			w.Via.SetHook(hook(w))
			change, err := w.Read(service)[0].Apply(t.Context(), w.Davit, resources.Namespace(w.Namespace), resources.TakeOver("kubectl"))
			Must(t, err)
			Same(t, "action", change.Action, resources.Configured)
			Same(t, "managers", w.managers("service/web"), []string{"davit"})
			Must(t, change.Undo(t.Context(), w.Davit))
			Same(t, "owners after the undo", w.ownership("service/web"), before)
		})
	}
}

func TestMovingInAndOutNeedsOnlyTheRightsOfASet(t *testing.T) {
	admin := newWorld(t)
	admin.helm("app", Join(ConfigMap("stays", "a: b"), ConfigMap("rest", ""))).MustSucceed(t)
	rights := harness.Rights{}
	rights.Namespace = append(rights.Namespace,
		harness.Rule("", "configmaps", "get", "list", "create", "patch", "delete"),
		harness.Rule("coordination.k8s.io", "leases", "get", "create", "patch", "delete"))
	w := world{admin.As(admin.User(rights)), t}

	result := w.Apply(ConfigMap("stays", "a: b"), applier.Set("app"), applier.TakeOver("helm"))
	w.Absent("configmap/rest")
	Mentions(t, errors.New(strings.Join(result.Warnings, "\n")), "may be left", "cannot be listed")
	_, err := w.disown("helm")
	Must(t, err)
	Same(t, "managers", w.managers("configmap/stays"), []string{"helm"})
}
