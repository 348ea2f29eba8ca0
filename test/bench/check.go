package main

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/davit-k8s/davit/test/bench/internal/batch"
)

// checker proves that a tool did its step, and did it as the other tools did.
type checker struct {
	list        listFunc
	collections sets.Set[string]
	// foreign holds the paths of objects that were there before, such as the built-in roles.
	foreign sets.Set[string]
	// first holds what the first tool to run each step left.
	first map[step]witness
}

type witness struct {
	tool string
	left snapshot
}

// snapshot holds normalized objects by path.
type snapshot map[string]*unstructured.Unstructured

// newChecker watches over the kinds and namespaces of objects, none of which may exist yet.
func newChecker(ctx context.Context, list listFunc, objects batch.Batch) (*checker, error) {
	c := &checker{list: list, collections: sets.New(each(objects, batch.Collection)...), first: map[step]witness{}}
	before, err := c.read(ctx)
	c.foreign = sets.KeySet(before)
	return c, err
}

// check fails unless the cluster holds just the declared objects, with the declared values, and in
// every other field is as the first tool left it after the same step.
func (c *checker) check(ctx context.Context, tool string, s step, declared batch.Batch) error {
	left, err := c.read(ctx)
	if err != nil {
		return err
	}
	if err := left.holds(declared); err != nil {
		return err
	}
	first, ok := c.first[s]
	if !ok {
		c.first[s] = witness{tool, left}
		return nil
	}
	for path, object := range left {
		if want := first.left[path].Object; !reflect.DeepEqual(want, object.Object) {
			return fmt.Errorf("%s differs (-%s +%s):\n%s", path, first.tool, tool, cmp.Diff(want, object.Object))
		}
	}
	return nil
}

// awaitEmpty fails unless every object goes. The server takes a moment to finalize a CRD.
func (c *checker) awaitEmpty(ctx context.Context) error {
	var left snapshot
	err := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, 30*time.Second, true, func(context.Context) (done bool, err error) {
		left, err = c.read(ctx)
		return len(left) == 0, err
	})
	if err != nil && len(left) > 0 {
		return fmt.Errorf("%d objects are left, such as %s: %w", len(left), slices.Min(slices.Collect(maps.Keys(left))), err)
	}
	return err
}

func (c *checker) read(ctx context.Context) (snapshot, error) {
	objects := snapshot{}
	for collection := range c.collections {
		items, err := c.list(ctx, collection)
		if err != nil {
			return nil, err
		}
		for _, item := range items {
			if path := batch.Path(&item); !c.foreign.Has(path) && !isBookkeeping(&item) {
				normalize(&item)
				objects[path] = &item
			}
		}
	}
	return objects, nil
}

func (s snapshot) holds(declared batch.Batch) error {
	extra := sets.KeySet(s)
	for _, object := range declared {
		path := batch.Path(object)
		if s[path] == nil {
			return fmt.Errorf("%s is missing", path)
		}
		if field, differs := firstDifference(asStored(object).Object, s[path].Object); differs {
			return fmt.Errorf("%s: %s is not as declared", path, field)
		}
		extra.Delete(path)
	}
	if len(extra) > 0 {
		return fmt.Errorf("%s was not declared", sets.List(extra)[0])
	}
	return nil
}
