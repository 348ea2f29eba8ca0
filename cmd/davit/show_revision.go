package main

import (
	"bufio"
	"context"
	"fmt"

	"go.yaml.in/yaml/v2"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
)

// declarationItem is an object in the JSON output of history --show.
type declarationItem struct {
	identity
	Object *unstructured.Unstructured `json:"object"`
}

// showRevision prints what a revision declared. No server takes a masked Secret, so the output cannot overwrite a real one.
func (a *app) showRevision(ctx context.Context, set string, number int) error {
	if number < 1 {
		return usageError("the revision %d is not positive", number)
	}
	c, err := a.connect()
	if err != nil {
		return a.failedItems(err)
	}
	declared, err := applier.Declarations(ctx, c.Client, set, number, applier.Namespace(c.namespace))
	if err != nil {
		return a.failedItems(err)
	}
	items := make([]declarationItem, len(declared))
	for i, r := range declared {
		items[i] = declarationItem{identityOf(r.ID()), resources.Masked(valueOf(r))}
	}
	if a.wantsJSON() {
		return output[declarationItem]{Items: items, Revision: number}.print(a)
	}
	out := bufio.NewWriter(a.out)
	for _, i := range items {
		text, err := yaml.Marshal(i.Object.Object)
		if err != nil {
			return fmt.Errorf("%s: %w", resources.ID(i.identity), err)
		}
		if a.out.terminal != nil { // YAML escapes control characters, but not those that only change how text is laid out.
			text = []byte(escapeLines(string(text)))
		}
		fmt.Fprintf(out, "---\n%s", text)
	}
	return out.Flush()
}
