package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	jujuerrors "github.com/juju/errors"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/rollout"
)

const hookNames = "install, config-changed, scale, expose, unexpose, trust, untrust, rotate-password, upgrade, rollback, update-status or remove"

// dispatch runs one hook. Each but rotate-password and rollback may be repeated, and then writes nothing. c is nil if none was given.
func (o *orchestrator) dispatch(ctx context.Context, hook string, c *config) error {
	var configure func(context.Context, config) error
	switch hook {
	case "install":
		configure = o.install
	case "config-changed":
		configure = o.configChanged
	case "scale":
		configure = o.scale
	case "upgrade":
		configure = o.upgrade
	case "expose", "unexpose":
		return o.expose(ctx, hook == "expose")
	case "trust", "untrust":
		return o.trust(ctx, hook == "trust")
	case "rotate-password":
		return o.rotatePassword(ctx)
	case "rollback":
		return o.rollback(ctx)
	case "update-status": // the status follows every hook
		return nil
	case "remove":
		return o.remove(ctx)
	default:
		return fmt.Errorf("%q is not %s", hook, hookNames)
	}
	if c == nil {
		return errors.New(hook + " needs -config")
	}
	return configure(ctx, *c)
}

// install starts one unit, or puts back what someone has deleted. It keeps an image that is running, which only upgrade changes.
// It does not wait: there is nothing to go back to, and pods that fail are worth keeping, so that the status can say why.
func (o *orchestrator) install(ctx context.Context, c config) error {
	live := resources.New(&appsv1.StatefulSet{ObjectMeta: o.here()})
	if err := live.Get(ctx, o.client); err == nil {
		c.Image = live.Value.Spec.Template.Spec.Containers[0].Image
	} else if !errors.Is(err, jujuerrors.NotFound) {
		return err
	}
	return o.runSet(ctx, c.objects())
}

// configChanged writes only the settings. davit restarts the units that read them, and goes back if those do not come up.
func (o *orchestrator) configChanged(ctx context.Context, c config) error {
	return o.runPart(ctx, c.settings())
}

// rotatePassword is never taken back, by a failure or by a rollback.
func (o *orchestrator) rotatePassword(ctx context.Context) error {
	return o.runPart(ctx, newPassword(metav1.ObjectMeta{Name: app, Annotations: map[string]string{forwardOnly: "true"}}))
}

func (o *orchestrator) scale(ctx context.Context, c config) error {
	if c.Units == nil {
		return errors.New("scale needs units in its configuration")
	}
	_, err := resources.Scale(ctx, o.client, resources.New(&appsv1.StatefulSet{ObjectMeta: o.here()}), *c.Units, resources.FieldManager(manager))
	return err
}

func (o *orchestrator) expose(ctx context.Context, isExposed bool) error {
	service := resources.New(&corev1.Service{ObjectMeta: o.here()})
	return o.edit(ctx, service, func() {
		if service.Value.Spec.Type = corev1.ServiceTypeClusterIP; isExposed {
			service.Value.Spec.Type = corev1.ServiceTypeNodePort
		}
	})
}

func (o *orchestrator) trust(ctx context.Context, isTrusted bool) error {
	role := resources.New(&rbacv1.Role{ObjectMeta: o.here()})
	return o.edit(ctx, role, func() { role.Value.Rules = rules(isTrusted) })
}

// upgrade replaces the units one at a time, with the leader last, and goes back if one fails. After a kill, it goes on where it was.
func (o *orchestrator) upgrade(ctx context.Context, c config) error {
	next := c.statefulSet()
	opts := []rollout.Option{rollout.Namespace(o.namespace), rollout.FieldManager(manager), rollout.Last(leader), rollout.Soak(time.Duration(c.SoakSeconds) * time.Second)}
	_, err := o.startCanary(ctx, o.client, []resources.Resource{next}, opts...)
	if errors.Is(err, rollout.ErrPaused) {
		_, abortErr := rollout.Abort(ctx, o.client, next.ID(), rollout.Namespace(o.namespace), rollout.FieldManager(manager))
		return errors.Join(err, abortErr)
	}
	if err != nil {
		return err
	}
	return o.runPart(ctx, c.statefulSet()) // That changes no pod. It adds the release to the set's history.
}

// rollback takes back the last upgrade or change of settings. It needs no configuration: the cluster remembers the last releases.
func (o *orchestrator) rollback(ctx context.Context) error {
	result, err := applier.Rollback(ctx, o.client, app, 0, applier.Namespace(o.namespace), applier.Wait(true), applier.WithLogger(o.log))
	o.record(ctx, result)
	return err
}

// remove returns once the pods are gone too. The units' claims stay.
func (o *orchestrator) remove(ctx context.Context) error {
	return o.runSet(ctx, nil, applier.DeleteSet(true), applier.Wait(true))
}
