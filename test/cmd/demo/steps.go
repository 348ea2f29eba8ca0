package main

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/manifest"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/rollout"
	"github.com/davit-k8s/davit/status"
)

//go:embed app
var releases embed.FS

const name = "shop" // of the set, and of its namespace

type demo struct {
	client *resources.Client
	writes atomic.Int64
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func newDemo(config *rest.Config) (d *demo, err error) {
	d = &demo{}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			if r.Method != http.MethodGet {
				d.writes.Add(1)
			}
			return next.RoundTrip(r)
		})
	})
	d.client, err = resources.NewClient(config)
	return d, err
}

func say(format string, args ...any) {
	fmt.Println("   " + strings.ReplaceAll(fmt.Sprintf(format, args...), "\n", "\n   "))
}

// expect prints a fact that holds, and returns one that does not as an error.
func expect(holds bool, fact string) error {
	if !holds {
		return fmt.Errorf("it is not true that %s", fact)
	}
	say("ok: %s", fact)
	return nil
}

// batchOf returns the queue of one release.
func batchOf(release string, opts ...applier.Option) (applier.Applier, error) {
	declared, err := manifest.ReadFS(releases, []string{"app/" + release})
	batch := applier.New(append(opts, applier.Set(name), applier.Namespace(name), applier.History(5), applier.Message(release))...)
	batch.Apply(declared...)
	return batch, err
}

func (d *demo) apply(ctx context.Context, release string, opts ...applier.Option) error {
	batch, err := batchOf(release, opts...)
	if err != nil {
		return err
	}
	return d.run(ctx, batch)
}

func (d *demo) run(ctx context.Context, batch applier.Applier) error {
	result, err := batch.Run(ctx, d.client, applier.Wait(true), applier.Timeout(time.Minute))
	for _, item := range result.Items {
		say("%-26s %s", item.ID, item.Action)
	}
	return err
}

func (d *demo) install(ctx context.Context) error {
	if err := d.apply(ctx, "v1"); err != nil {
		return err
	}
	report, err := resources.NewDaemonSet("agent", name, nil).ComputeStatus(ctx, d.client, time.Now())
	return errors.Join(err, expect(report.Status == status.Active, "the agent is active: "+report.Message))
}

func (d *demo) reapply(ctx context.Context) error {
	d.writes.Store(0)
	return errors.Join(d.apply(ctx, "v1"), expect(d.writes.Load() == 0, "no write request was sent"))
}

func (d *demo) refuseStalePlan(ctx context.Context) error {
	upgrade, err := batchOf("v2")
	if err != nil {
		return err
	}
	reviewed, err := upgrade.Run(ctx, d.client, applier.DryRun(true))
	if err != nil {
		return err
	}
	for _, o := range reviewed.Plan.Objects {
		say("planned: %-26s %-10s %s", o.ID(), o.Action, o.Reason)
	}
	other, err := batchOf("v1")
	if err != nil {
		return err
	}
	other.Apply(resources.New(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "hotfix"}}))
	if _, err := other.Run(ctx, d.client); err != nil {
		return err
	}
	result, failure := upgrade.Run(ctx, d.client, applier.Expect(reviewed.Plan))
	say("error: %v", failure)
	_, err = d.client.CoreV1().ConfigMaps(name).Get(ctx, "hotfix", metav1.GetOptions{})
	return errors.Join(
		expect(errors.Is(failure, applier.ErrStale) && strings.Contains(failure.Error(), "hotfix"), "the plan is refused, and the error names the object"),
		expect(err == nil && !result.Changed(), "nothing is deleted or changed"))
}

func (d *demo) upgrade(ctx context.Context) error {
	deployments := d.client.AppsV1().Deployments(name)
	if _, err := deployments.Patch(ctx, "web", types.MergePatchType, []byte(`{"metadata":{"labels":{"team":"ops"}}}`), metav1.PatchOptions{FieldManager: "ops"}); err != nil {
		return err
	}
	if err := d.apply(ctx, "v2"); err != nil {
		return err
	}
	web, err := deployments.Get(ctx, "web", metav1.GetOptions{})
	if err != nil {
		return err
	}
	_, err = d.client.CoreV1().ConfigMaps(name).Get(ctx, "legacy", metav1.GetOptions{})
	return errors.Join(
		d.expectMigrationFirst(ctx),
		expect(len(web.Spec.Template.Spec.Containers[0].Env) == 0, "the dropped variable is gone"),
		expect(web.Labels["team"] == "ops", "the other writer's label is kept"),
		expect(apierrors.IsNotFound(err), "the ConfigMap that left the set is deleted"))
}

func (d *demo) expectMigrationFirst(ctx context.Context) error {
	job, err := d.client.BatchV1().Jobs(name).Get(ctx, "migrate", metav1.GetOptions{})
	if err != nil {
		return err
	}
	pods, err := d.client.CoreV1().Pods(name).List(ctx, metav1.ListOptions{LabelSelector: "app=web"})
	if err != nil {
		return err
	}
	done := job.Status.CompletionTime
	isEarly := func(pod corev1.Pod) bool {
		return strings.HasSuffix(pod.Spec.Containers[0].Image, ":v2") && pod.CreationTimestamp.Before(done)
	}
	return expect(done != nil && !slices.ContainsFunc(pods.Items, isEarly), "the migration succeeded before any new pod was made")
}

func (d *demo) breakIt(ctx context.Context) error {
	failure := d.apply(ctx, "broken", applier.WithWaitOption(resources.Grace{Class: status.ClassImage, Duration: 2 * time.Second}))
	say("error: %v", failure)
	settings, err := d.client.CoreV1().ConfigMaps(name).Get(ctx, "settings", metav1.GetOptions{})
	if err != nil {
		return err
	}
	web, err := d.client.AppsV1().Deployments(name).Get(ctx, "web", metav1.GetOptions{})
	if err != nil {
		return err
	}
	return errors.Join(
		expect(errors.Is(failure, resources.ErrStuck) && strings.Contains(failure.Error(), "web:v3-missing"), "the error names the image"),
		expect(settings.Data["level"] == "info" && strings.HasSuffix(web.Spec.Template.Spec.Containers[0].Image, ":v2"), "the previous release is back"))
}

func (d *demo) canary(ctx context.Context) error {
	agent := resources.NewDaemonSet("agent", name, nil)
	if err := agent.Get(ctx, d.client); err != nil {
		return err
	}
	agent.Spec.Template.Spec.Containers[0].Image = "registry.test/agent:v3-crash"
	_, failure := rollout.StartCanary(ctx, d.client, []resources.Resource{agent}, rollout.Timeout(time.Minute))
	say("error: %v", failure)
	touched, err := d.nodesOn(ctx, "v3-crash")
	if err := errors.Join(err, expect(errors.Is(failure, rollout.ErrPaused) && touched == 1, "the canary paused, with one node touched")); err != nil {
		return err
	}
	if _, err := rollout.Abort(ctx, d.client, agent.ID(), rollout.Timeout(time.Minute)); err != nil {
		return err
	}
	restored, err := d.nodesOn(ctx, "v2")
	return errors.Join(err, expect(restored == nodeCount, "after the abort every node runs the old agent"))
}

func (d *demo) rollBack(ctx context.Context) error {
	result, err := applier.Rollback(ctx, d.client, name, 0, applier.Namespace(name), applier.Wait(true), applier.Timeout(time.Minute))
	if err != nil {
		return err
	}
	say("the target is revision %d, %s", result.RollbackTo.Revision, result.RollbackTo.Reason)
	revisions, err := applier.Revisions(ctx, d.client, name, applier.Namespace(name))
	if err != nil {
		return err
	}
	for _, r := range revisions {
		say("revision %d %-10s %s", r.Number, r.Outcome, r.Message)
	}
	restored, err := d.nodesOn(ctx, "v1")
	_, unpruned := d.client.CoreV1().ConfigMaps(name).Get(ctx, "legacy", metav1.GetOptions{})
	return errors.Join(err,
		expect(restored == nodeCount, "every node runs the first release's agent"),
		expect(unpruned == nil, "the ConfigMap that had left the set is back"))
}

func (d *demo) nodesOn(ctx context.Context, tag string) (int, error) {
	pods, err := d.client.CoreV1().Pods(name).List(ctx, metav1.ListOptions{LabelSelector: "app=agent"})
	if err != nil {
		return 0, err
	}
	count := 0
	for _, pod := range pods.Items {
		if strings.HasSuffix(pod.Spec.Containers[0].Image, ":"+tag) {
			count++
		}
	}
	return count, nil
}

func (d *demo) remove(ctx context.Context) error {
	if err := d.run(ctx, applier.New(applier.Set(name), applier.Namespace(name), applier.DeleteSet(true))); err != nil {
		return err
	}
	_, err := d.client.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{})
	return expect(apierrors.IsNotFound(err), "the namespace is gone")
}
