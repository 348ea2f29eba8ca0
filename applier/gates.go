package applier

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	jujuerrors "github.com/juju/errors"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/status"
)

// This file has the waits that other writes come after.

// heldInterval is how often an object is looked at again that has ended a wait without being active.
const heldInterval = time.Second

// awaitOpen waits until objects are active. An ordinary wait also ends on one that is held, such as a suspended Job.
func (b *batch) awaitOpen(ctx context.Context, tasks []*task) error {
	return b.awaitUntil(ctx, tasks, func(*task) (bool, error) { return true, nil })
}

// awaitUntil waits until objects are active and pass a test.
func (b *batch) awaitUntil(ctx context.Context, tasks []*task, passes func(*task) (bool, error)) error {
	deadline := b.api.Clock().Now().Add(b.Timeout)
	for pending := b.notYetOpen(tasks); len(pending) > 0; {
		if err := b.wait(ctx, resources.WaitActive, pending); err != nil {
			return err
		}
		if b.hasWritten.Load() {
			b.isReadOutdated.Store(true)
		}
		var lines []string
		for _, t := range pending {
			report, err := b.open(t, passes)
			if err != nil {
				return t.named(err)
			}
			if report != nil {
				lines = append(lines, fmt.Sprintf("%s: %s: %s", t.ID, report.Status, report.Message))
			}
		}
		if pending = b.notYetOpen(pending); len(pending) == 0 {
			break
		}
		if !b.api.Clock().Now().Before(deadline) {
			return jujuerrors.WithType(fmt.Errorf("timed out after %s waiting for %s", b.Timeout, strings.Join(lines, "\n")), jujuerrors.Timeout)
		}
		if err := b.api.Sleep(ctx, heldInterval); err != nil {
			return err
		}
	}
	return nil
}

// open marks a task as open if it is active and passes. Otherwise it returns the task's report.
func (b *batch) open(t *task, passes func(*task) (bool, error)) (*status.Report, error) {
	b.mu.Lock()
	report := t.Report
	b.mu.Unlock()
	if report.Status != status.Active {
		return &report, nil
	}
	if ok, err := passes(t); !ok || err != nil {
		return &report, err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	t.isOpen = true
	return nil, nil
}

func (b *batch) notYetOpen(tasks []*task) []*task {
	b.mu.Lock()
	defer b.mu.Unlock()
	return where(tasks, func(t *task) bool { return !t.isOpen })
}

// stillAwaited leaves out the Jobs that were seen to succeed, since a time to live may have removed them by now.
func (b *batch) stillAwaited(tasks []*task) []*task {
	b.mu.Lock()
	defer b.mu.Unlock()
	return where(tasks, func(t *task) bool { return !t.isOpen || !t.key().Is(meta.JobKind) })
}

// awaitOutside is awaitOpen for an object that the run does not apply. Its kind may still have to be installed.
func (b *batch) awaitOutside(ctx context.Context, id meta.ID) error {
	t := &task{Item: Item{ID: resources.ID(id), Action: Waiting, Message: id.String() + " is outside the batch, and has to be active"}}
	var kind meta.Kind
	err := b.pollForKind(ctx, func() (err error) {
		kind, err = b.kindNamed(ctx, id.GroupKind().String())
		return err
	})
	if err != nil {
		return t.named(err)
	}
	ref := kind.Ref(id.Namespace, id.Name)
	t.resource = identityOf(tree.Object{
		"apiVersion": ref.GroupVersion().String(), "kind": ref.Kind.Kind, "metadata": tree.Object{"namespace": ref.Namespace, "name": ref.Name},
	})
	return b.awaitOpen(ctx, []*task{t})
}

// awaitKind waits until a controller has installed the kind of a task's object.
func (b *batch) awaitKind(ctx context.Context, t *task) error {
	return t.named(b.pollForKind(ctx, func() (err error) {
		t.installed, err = b.api.Resolve(ctx, tree.GVK(t.intent()))
		return err
	}))
}

// pollForKind calls resolve until its error is no longer that a kind is not served.
func (b *batch) pollForKind(ctx context.Context, resolve func() error) error {
	var unserved error
	isServed, err := b.api.Poll(ctx, b.Timeout, func() (bool, error) {
		// Discovery and the handlers disagree for a moment when a CRD comes.
		if unserved = resolve(); errors.Is(unserved, jujuerrors.NotSupported) || apierrors.IsServiceUnavailable(unserved) {
			return false, nil
		}
		return true, unserved
	})
	if err == nil && !isServed {
		return jujuerrors.WithType(fmt.Errorf("timed out after %s waiting for its kind: %w", b.Timeout, unserved), jujuerrors.Timeout)
	}
	return err
}

// locateInstalled gives the tasks whose kinds have been installed their real scope. No write may be under way.
func (b *batch) locateInstalled() {
	installed := map[schema.GroupVersionKind]meta.Kind{}
	for _, t := range where(b.tasks, func(t *task) bool { return t.installed.Resource != "" }) {
		installed[tree.GVK(t.intent())] = t.installed
	}
	moved := map[meta.ID]meta.ID{}
	for _, t := range b.tasks {
		kind, isInstalled := installed[tree.GVK(t.intent())]
		if !t.awaitsKind || !isInstalled {
			continue
		}
		guessed := t.key()
		t.awaitsKind, t.object.AwaitsKind, t.unserved, t.object.Kind = false, false, nil, kind
		t.object.ID = kind.Ref(cmp.Or(t.declared.Namespace, b.Namespace), guessed.Name).ID()
		t.ID, moved[guessed] = resources.ID(t.key()), t.key()
		if b.applied[guessed] == t {
			delete(b.applied, guessed)
			b.applied[t.key()] = t
		}
	}
	for _, t := range b.tasks {
		for i, id := range t.object.After {
			t.object.After[i] = cmp.Or(moved[id], id)
		}
	}
}
