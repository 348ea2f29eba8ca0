package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
)

const hookNames = "install, config-changed, upgrade, rollback, update-status or remove"

// dispatch runs one hook. Each but rollback may be repeated, and then writes nothing. c is nil if none was given.
func (o *orchestrator) dispatch(ctx context.Context, hook string, c *config) error {
	var configure func(context.Context, config) error
	switch hook {
	case "install":
		configure = o.install
	case "config-changed":
		configure = o.configChanged
	case "upgrade":
		configure = o.upgrade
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

// install does not wait. There is nothing to go back to, and pods that fail
// are worth keeping, so that the status can say why.
func (o *orchestrator) install(ctx context.Context, c config) error {
	return o.runSet(ctx, c.objects())
}

// configChanged keeps the image that is running, and puts the old configuration
// back if the pods do not come up with the new one.
func (o *orchestrator) configChanged(ctx context.Context, c config) (err error) {
	if c.Image, err = o.runningImage(ctx); err != nil {
		return err
	}
	return o.runSet(ctx, c.objects(), applier.Wait(true))
}

// upgrade moves to the configured image, and back if that does not come up.
func (o *orchestrator) upgrade(ctx context.Context, c config) error {
	return o.runSet(ctx, c.objects(), applier.Wait(true))
}

// rollback needs no configuration: the cluster remembers the last releases. After
// a hook that was killed, it goes back to the release that was running before it.
func (o *orchestrator) rollback(ctx context.Context) error {
	result, err := applier.Rollback(ctx, o.client, app, 0, applier.Namespace(o.namespace), applier.Wait(true), applier.WithLogger(o.log))
	o.record(ctx, result)
	return err
}

// remove needs no configuration: the cluster remembers the members. It returns once the pods are gone too.
func (o *orchestrator) remove(ctx context.Context) error {
	return o.runSet(ctx, nil, applier.DeleteSet(true), applier.Propagation(resources.Foreground), applier.Wait(true))
}

func (o *orchestrator) runningImage(ctx context.Context) (string, error) {
	live := resources.NewDaemonSet(app, o.namespace, nil)
	if err := live.Get(ctx, o.client); err != nil {
		return "", fmt.Errorf("reading the installed image: %w", err)
	}
	for _, container := range live.Spec.Template.Spec.Containers {
		if container.Name == app {
			return container.Image, nil
		}
	}
	return "", fmt.Errorf("%s has no container %s; upgrade puts it back", live, app)
}
