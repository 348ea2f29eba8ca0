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
