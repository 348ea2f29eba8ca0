package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
)

func TestOnlyATerminalGetsCountsInPlaceOfUnchangedLines(t *testing.T) {
	result := applier.Result{Revision: 4, Items: []applier.Item{{ID: resources.ID{Kind: "Secret", Name: "old"}, Action: resources.Deleted}}}
	for i := range 20 {
		id := resources.ID{Kind: "Secret", Name: fmt.Sprint(i)}
		result.Items = append(result.Items, applier.Item{ID: id, Action: resources.Unchanged, Change: resources.Change{Before: &unstructured.Unstructured{}}})
	}
	printTo := func(terminal *os.File) string {
		var out strings.Builder
		a := newApp(nil, &out, &out)
		a.out.terminal = terminal
		if err := a.printActions(result, false); err != nil {
			t.Fatal(err)
		}
		return out.String()
	}
	if got := printTo(os.Stdout); got != "Secret old deleted\n1 deleted, 20 unchanged; revision 4\n" {
		t.Errorf("a terminal gets:\n%s", got)
	}
	if got := printTo(nil); strings.Count(got, "\n") != 21 || strings.Contains(got, "revision") {
		t.Errorf("a pipe gets:\n%s", got)
	}
}

func TestTheJSONErrorHasTheCodeOfItsCause(t *testing.T) {
	for code, failure := range map[string]error{"stuck": errors.Join(applier.ErrPartial, resources.ErrStuck), "failed": errors.New("no route")} {
		var out strings.Builder
		if err := printItems[item](newApp(nil, &out, &out), nil, failure); err != nil || !strings.Contains(out.String(), `"code": "`+code+`"`) {
			t.Errorf("got %s, %v", &out, err)
		}
	}
}

func TestARestartIsAChangeThatReachesAPod(t *testing.T) {
	// statefulSet has three pods, of which some run its template.
	statefulSet := func(image, strategy string, updated int) *unstructured.Unstructured {
		obj := &unstructured.Unstructured{}
		text := fmt.Sprintf(`{"kind": "StatefulSet", "spec": {"template": %q, "updateStrategy": {%s}}, "status": {"replicas": 3, "updatedReplicas": %d}}`, image, strategy, updated)
		if err := obj.UnmarshalJSON([]byte(text)); err != nil {
			t.Fatal(err)
		}
		return obj
	}
	const onDelete = `"type": "OnDelete"`
	partition := func(n int) string { return fmt.Sprintf(`"rollingUpdate": {"partition": %d}`, n) }
	for name, c := range map[string]struct {
		before, after *unstructured.Unstructured
		want          resources.Action
	}{
		"a new image":                  {statefulSet("v1", "", 3), statefulSet("v2", "", 3), restarted},
		"under OnDelete":               {statefulSet("v1", "", 3), statefulSet("v2", onDelete, 3), resources.Configured},
		"under a partition of all":     {statefulSet("v1", "", 3), statefulSet("v2", partition(5), 3), resources.Configured},
		"under a partition of some":    {statefulSet("v1", "", 3), statefulSet("v2", partition(2), 3), restarted},
		"a lower partition":            {statefulSet("v2", partition(2), 1), statefulSet("v2", partition(1), 1), restarted},
		"the end of OnDelete":          {statefulSet("v2", onDelete, 0), statefulSet("v2", "", 0), restarted},
		"the same with no pod to move": {statefulSet("v2", onDelete, 3), statefulSet("v2", "", 3), resources.Configured},
		"a rollout that is under way":  {statefulSet("v2", "", 1), statefulSet("v2", "", 1), resources.Configured},
	} {
		i := applier.Item{ID: resources.ID{Group: "apps", Kind: "StatefulSet"}, Action: resources.Configured, Change: resources.Change{Before: c.before, After: c.after}}
		if got := effectOf(i); got != c.want {
			t.Errorf("%s: got %s", name, got)
		}
	}
}
