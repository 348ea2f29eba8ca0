package main

import (
	"errors"
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/davittest"
	"github.com/davit-k8s/davit/status"
)

var first = config{Image: "db:v1", Settings: map[string]string{"LEVEL": "info"}, Units: new(int32(3))}

func runHooks(t *testing.T, o *orchestrator, c config, hooks ...string) {
	t.Helper()
	for _, hook := range hooks {
		must(t, o.dispatch(t.Context(), hook, &c))
	}
}

// describe returns what the hooks have decided, and the password.
func describe(t *testing.T, o *orchestrator) (decided, password string) {
	t.Helper()
	ctx, core, opts := t.Context(), o.client.CoreV1(), metav1.GetOptions{}
	db, dbErr := o.client.AppsV1().StatefulSets(namespace).Get(ctx, app, opts)
	role, roleErr := o.client.RbacV1().Roles(namespace).Get(ctx, app, opts)
	service, serviceErr := core.Services(namespace).Get(ctx, app, opts)
	settings, settingsErr := core.ConfigMaps(namespace).Get(ctx, app, opts)
	secret, secretErr := core.Secrets(namespace).Get(ctx, app, opts)
	must(t, errors.Join(dbErr, roleErr, serviceErr, settingsErr, secretErr))
	return fmt.Sprintf("%d %s %s %v", *db.Spec.Replicas, settings.Data["LEVEL"], service.Spec.Type, role.Rules[0].Verbs), string(secret.Data["PASSWORD"])
}

func TestNoHookRevertsAnothersWork(t *testing.T) {
	o := onFake()
	expectStatus(t, o, status.Terminated, "not installed")
	runHooks(t, o, first, "install", "scale", "expose", "trust")
	_, initial := describe(t, o)
	runHooks(t, o, config{Settings: map[string]string{"LEVEL": "debug"}}, "config-changed", "rotate-password")
	decided, rotated := describe(t, o)
	if decided != "3 debug NodePort [*]" || rotated == initial {
		t.Errorf("got %s, and the password has changed: %t", decided, rotated != initial)
	}
	expectStatus(t, o, status.Active, "all 7 objects are active")

	runHooks(t, o, first, "untrust", "rollback", "install")
	if decided, password := describe(t, o); decided != "3 info NodePort [get patch]" || password != rotated {
		t.Errorf("after the rollback: %s, and the password has stayed: %t", decided, password == rotated)
	}

	runHooks(t, o, first, "remove")
	expectStatus(t, o, status.Terminated, "not installed")
	if claims, err := o.client.CoreV1().PersistentVolumeClaims(namespace).List(t.Context(), metav1.ListOptions{}); err != nil || len(claims.Items) != 3 {
		t.Errorf("the claims are %v, %v", claims, err)
	}
}

func TestARepeatedHookOnlyReads(t *testing.T) {
	o, hooks := onFake(), []string{"install", "config-changed", "scale", "expose", "trust"}
	runHooks(t, o, first, hooks...)
	client := o.client.(*davittest.Fake)
	client.ClearActions()
	runHooks(t, o, first, hooks...)
	for _, action := range client.Actions() {
		if verb := action.GetVerb(); verb != "get" && verb != "list" && verb != "watch" {
			t.Errorf("unexpected %s of %s", verb, action.GetResource().Resource)
		}
	}
}
