package rollout

import (
	"cmp"
	"context"
	"time"

	jujuerrors "github.com/juju/errors"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/internal/write"
	"github.com/davit-k8s/davit/resources"
)

// call is what the steps of one exported function share.
type call struct {
	options
	client kubernetes.Interface
	api    *kube.API
	began  time.Time
}

// newCall resolves the options. takes is as for resolve.
func newCall(ctx context.Context, client kubernetes.Interface, opts []Option, takes ...string) (*call, error) {
	o, err := resolve(opts, takes...)
	api := run.API(ctx, client, o.clock)
	return &call{options: o, client: client, api: api, began: api.Clock().Now()}, err
}

// callOn is newCall for one workload, whose complete ID it returns.
func callOn(ctx context.Context, client kubernetes.Interface, id resources.ID, opts []Option, takes ...string) (*call, resources.ID, error) {
	c, optionErr := newCall(ctx, client, opts, takes...)
	id, err := c.complete(id)
	return c, id, cmp.Or(err, named(id, optionErr))
}

// complete fills in what an ID leaves out, and refuses one of another kind.
func (c *call) complete(id resources.ID) (resources.ID, error) {
	if id = c.withDefaults(id); !isKind(id, daemonSetKind) && !isKind(id, statefulSetKind) {
		return id, named(id, ofKind(jujuerrors.NotSupported, "only a DaemonSet or a StatefulSet of the group apps has a rollout by node or by unit"))
	}
	return id, cmp.Or(checkName(id), named(id, c.checkKind(id.Kind)))
}

func (c *call) withDefaults(id resources.ID) resources.ID {
	id.Kind, id.Group = cmp.Or(id.Kind, daemonSetKind), cmp.Or(id.Group, appsv1.GroupName)
	id.Namespace = cmp.Or(id.Namespace, c.namespace, metav1.NamespaceDefault)
	return id
}

func checkName(id resources.ID) error {
	if id.Name == "" {
		return named(id, notValid("the name is empty"))
	}
	return named(id, meta.CheckName(id.Namespace, id.Name))
}

func isKind(id resources.ID, kind string) bool {
	return id.Kind == kind && id.Group == appsv1.GroupName
}

func refOf(id resources.ID) meta.Ref {
	return meta.MustBuiltin(appsv1.GroupName, cmp.Or(id.Kind, daemonSetKind)).Ref(id.Namespace, id.Name)
}

func (c *call) now() time.Time { return c.api.Clock().Now() }

// edit brings the workload to what target makes of it, and leaves its records alone.
// target is asked again after a lost race or a lost answer, so it must recognise its own work.
func (c *call) edit(ctx context.Context, id resources.ID, target write.Target) (resources.Change, error) {
	read, err := c.api.Get(ctx, refOf(id))
	if err != nil {
		return resources.Change{}, err
	}
	result, err := write.Edit(ctx, c.api, refOf(id), func(live tree.Object) (tree.Object, error) {
		if live == nil || tree.UID(live) != tree.UID(read) {
			return nil, errDeleted()
		}
		return target(live)
	}, c.writeOptions(read))
	return c.changeOf(id, result, err), err
}

func (c *call) writeOptions(live tree.Object) write.Options {
	return write.Options{Manager: c.manager, Conflicts: write.Force, WasRead: true, Live: live}
}

// changeOf describes an edit, which is one write or none.
func (c *call) changeOf(id resources.ID, result write.Result, err error) resources.Change {
	change, entries := resources.Change{Warnings: result.Warnings}, result.Entries
	before, after := result.Live, result.Live
	switch {
	case len(entries) > 0:
		change.Action, before, after = resources.Configured, entries[0].Before, entries[len(entries)-1].After
	case err == nil:
		change.Action = resources.Unchanged
	default:
		return change
	}
	change.Before, change.After = &unstructured.Unstructured{Object: before}, &unstructured.Unstructured{Object: after}
	if len(entries) > 0 && !result.DryRun {
		change.Undo = func(ctx context.Context, client kubernetes.Interface) error {
			_, err := write.Undo(ctx, run.API(ctx, client, c.clock), entries)
			return named(id, err)
		}
	}
	return change
}

func errDeleted() error { return ofKind(jujuerrors.NotFound, "it has been deleted") }
