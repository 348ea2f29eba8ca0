package command_test

import (
	"strings"
	"testing"

	"github.com/davit-k8s/davit/test/harness"
	. "github.com/davit-k8s/davit/test/story"
)

func TestFlannelFromInstallToDelete(t *testing.T) {
	t.Parallel()
	s := New(t)
	old, next := harness.Apps(t, "flannel", "old"), harness.Apps(t, "flannel", "new")
	davit(t, s, 0, "apply", "-f", old, "--wait")
	s.Expect("daemonset/kube-flannel/kube-flannel-ds", "{.status.numberAvailable}", "3")
	Same(t, "status", davit(t, s, 0, "status", "ds/kube-flannel-ds", "-n", "kube-flannel").Stdout,
		"DaemonSet kube-flannel/kube-flannel-ds: active: 3 of 3 pods available\n")
	s.Quietly(func() { davit(t, s, 0, "apply", "-f", old) })

	state := func() map[string]map[string]any {
		objects := map[string]map[string]any{}
		for _, i := range items(t, davit(t, s, 0, "apply", "-f", next, "--wait", "-o", "json")) {
			object := strings.ToLower(i.Kind) + "/" + strings.TrimPrefix(i.Namespace+"/"+i.Name, "/")
			objects[object] = Comparable(s.Get(object))
		}
		return objects
	}
	upgraded := state()
	davit(t, s, 0, "delete", "-f", next, "--wait")
	for object := range upgraded {
		s.Absent(object)
	}
	Same(t, "the upgrade against a fresh install", upgraded, state())
}
