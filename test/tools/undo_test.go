package tools_test

import (
	"errors"
	"net/http"
	"testing"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/test/proxy"
	. "github.com/davit-k8s/davit/test/story"
)

// The run fails at its last write, which is a delete, so all else has happened by then.
func TestUndoReturnsOwnership(t *testing.T) {
	t.Parallel()
	release := func(value string) string {
		return Join(web("env: [{name: KEEP, value: "+value+"}, {name: DROPPED, value: a}]"), ConfigMap("same", "a: b"), ConfigMap("rest", "a: "+value))
	}
	for name, tool := range tools() {
		for mode, options := range map[string][]applier.Option{"adoption": {applier.Adopt(resources.AdoptAlways)}, "take-over": {applier.TakeOver(tool.manager)}} {
			t.Run(name+" "+mode, func(t *testing.T) {
				w := newWorld(t)
				tool.deploy(w, release("a")).MustSucceed(t)
				objects := []string{"deployment/web", "configmap/same", "configmap/rest"}
				type state struct {
					Object    map[string]any
					Ownership map[string]string
				}
				snapshot := func() (states []state) {
					for _, object := range objects {
						states = append(states, state{Comparable(w.Get(object)), w.ownership(object)})
					}
					return states
				}
				before := snapshot()

				const last = "{apiVersion: v1, kind: ServiceAccount, metadata: {name: last}}"
				w.Create(last)
				w.Via.SetHook(proxy.Every(func(r proxy.Request) bool { return r.IsWrite() && r.Name == "last" }, proxy.Do(proxy.Fail(http.StatusForbidden))))
				queue := applier.New()
				queue.Apply(w.Read(web("env: [{name: KEEP, value: davit}, {name: ADDED}]"), ConfigMap("same", "a: b"))...)
				queue.Delete(w.Read(ConfigMap("rest", ""), last)...)
				_, err := w.Run(queue, append(options, applier.Set("app"), applier.Concurrency(1))...)
				Mentions(t, err, "ServiceAccount")
				Same(t, "partial", errors.Is(err, applier.ErrPartial), false)
				Same(t, "objects and owners", snapshot(), before)

				tool.deploy(w, release("next")).MustSucceed(t)
				w.Expect("deployment/web", "{..env[0].value}", "next")
			})
		}
	}
}
