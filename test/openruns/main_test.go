// Package openruns_test proves on a real control plane that a run outlives its process.
package openruns_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/status"
	"github.com/davit-k8s/davit/test/harness"
	"github.com/davit-k8s/davit/test/proxy"
	. "github.com/davit-k8s/davit/test/story"
)

func TestMain(m *testing.M) { harness.Main(m, harness.Options{Nodes: 2, Backoff: time.Second}) }

const (
	app   = applier.Set("app")
	hooks = applier.HelmHooks(true)
	waits = applier.Wait(true)
)

var (
	// refused is a Deployment that only its real write finds fault with.
	refused = Refused()
	// atOnce spares a wait the time that a container with no probe has to stay up.
	atOnce = applier.WithWaitOption(resources.Steady(0))
	// impatient fails a wait soon on an image that cannot be pulled.
	impatient = applier.WithWaitOption(resources.Grace{Class: status.ClassImage, Duration: time.Second})
)

func annotated(document string, annotations ...string) string {
	return WithMetadata(document, "annotations: {davit-k8s.github.io/"+strings.Join(annotations, ", davit-k8s.github.io/")+"}")
}

func hook(document, events, deletePolicy string) string {
	return WithMetadata(document, "annotations: {helm.sh/hook: '"+events+"', helm.sh/hook-delete-policy: '"+deletePolicy+"'}")
}

// job returns a Job whose pods do what the tag of their image says.
func job(name, tag string) string {
	return fmt.Sprintf("{apiVersion: batch/v1, kind: Job, metadata: {name: %s}, spec: {backoffLimit: 0, template: {spec: {restartPolicy: Never, "+
		"containers: [{name: app, image: '127.0.0.1:1/$NS-%[1]s:%s'}]}}}}", name, tag)
}

func expiring(job string) string {
	return strings.Replace(job, "spec: {", "spec: {ttlSecondsAfterFinished: 0, ", 1)
}

func secret(name, value string) string {
	return "{apiVersion: v1, kind: Secret, metadata: {name: " + name + "}, stringData: {password: '" + value + "'}}"
}

func immutable(document string) string {
	return strings.Replace(document, " data:", " immutable: true, data:", 1)
}

func web(tag string) string {
	return strings.Replace(Workload("Deployment", "web", "", ""), "app:v1", "$NS-web:"+tag, 1)
}

func imageOf(s *Story, workload string) string {
	_, tag, _ := strings.Cut(strings.TrimPrefix(s.Field(workload, "{.spec.template.spec.containers[0].image}"), "127.0.0.1:1"), ":")
	return tag
}

// process is one program that runs davit, with a connection of its own.
type process struct {
	*Story
	ctx context.Context //nolint:containedctx // It ends when the process does.
}

func (p process) options(opts []applier.Option) []applier.Option {
	return append([]applier.Option{applier.Namespace(p.Namespace), app, atOnce, impatient}, opts...)
}

func (p process) apply(documents string, opts ...applier.Option) (applier.Result, error) {
	queue := applier.New(p.options(opts)...)
	queue.Apply(p.Read(documents)...)
	return queue.Run(p.ctx, p.Davit)
}

func (p process) delete(opts ...applier.Option) (applier.Result, error) {
	return applier.New(p.options(opts)...).Run(p.ctx, p.Davit, applier.DeleteSet(true))
}

func (p process) resume(opts ...applier.Option) (applier.Result, error) {
	return applier.Resume(p.ctx, p.Davit, applier.Resolve(p.options(opts)...).Set, append([]applier.Option{applier.Namespace(p.Namespace)}, opts...)...)
}

func (p process) abort(opts ...applier.Option) (applier.Result, error) {
	return applier.Abort(p.ctx, p.Davit, applier.Resolve(p.options(opts)...).Set, p.options(opts)...)
}

func (p process) rollBack(to int, opts ...applier.Option) (applier.Result, error) {
	return applier.Rollback(p.ctx, p.Davit, applier.Resolve(p.options(opts)...).Set, to, p.options(opts)...)
}

func start(t *testing.T, s *Story) process { return process{s, t.Context()} }

// succeeds takes what a run returns.
func succeeds(t *testing.T) func(applier.Result, error) applier.Result {
	return func(result applier.Result, err error) applier.Result {
		t.Helper()
		Must(t, err)
		return result
	}
}

// isWork matches the writes of a run but for the renewals of its Lease.
func isWork(r proxy.Request) bool {
	return IsRealWrite(r) && (r.Resource != "leases" || r.Verb != "patch")
}

// killedAt is [Story.KillAt] for a process.
func killedAt(t *testing.T, s *Story, match func(proxy.Request) bool, do func(victim process)) (isKilled bool) {
	t.Helper()
	return s.KillAt(match, func(ctx context.Context, victim *Story) { do(process{victim, ctx}) })
}

// kill is killedAt for a request that must come.
func kill(t *testing.T, s *Story, match func(proxy.Request) bool, do func(victim process)) {
	t.Helper()
	if !killedAt(t, s, match, do) {
		t.Fatal("the run has ended before it could be killed")
	}
}

// afterWrites matches the write that follows n others.
func afterWrites(n int) func(proxy.Request) bool {
	return func(r proxy.Request) bool {
		if isWork(r) {
			n--
		}
		return n < 0
	}
}

func writeOf(verb, resource string) func(proxy.Request) bool {
	return func(r proxy.Request) bool { return IsRealWrite(r) && r.Verb == verb && r.Resource == resource }
}

func writeOfName(name string) func(proxy.Request) bool {
	return func(r proxy.Request) bool { return IsRealWrite(r) && r.Name == name }
}

// after matches the request that follows the first which matches.
func after(match func(proxy.Request) bool) func(proxy.Request) bool {
	hasMatched := false
	return func(r proxy.Request) bool {
		was := hasMatched
		hasMatched = hasMatched || match(r)
		return was
	}
}

// atCommit matches the first write of the set's own bookkeeping that follows a write which matches.
func atCommit(last func(proxy.Request) bool) func(proxy.Request) bool {
	isPast := after(last)
	return func(r proxy.Request) bool { return isPast(r) && isWork(r) && strings.HasPrefix(r.Name, "davit-set-") }
}

// bookkeeping names the sets' own objects that exist, with a journal as "journal".
func bookkeeping(s *Story) []string {
	var names []string
	for _, resource := range []string{"configmaps", "secrets", "leases"} {
		for _, obj := range s.List(resource) {
			if name := obj.GetName(); strings.Contains(name, ".run.") {
				names = append(names, "journal")
			} else if strings.HasPrefix(name, "davit-set-") {
				names = append(names, resource+"/"+name)
			}
		}
	}
	return names
}

func openRun(t *testing.T, s *Story) *applier.OpenRun {
	t.Helper()
	open, err := applier.FindOpenRun(t.Context(), s.Client, "app", applier.Namespace(s.Namespace))
	Must(t, err)
	return open
}

// isClosed checks that no run is open, and that neither a journal nor a Lease is left.
func isClosed(t *testing.T, s *Story) {
	t.Helper()
	if open := openRun(t, s); open != nil {
		t.Errorf("a run is open: %+v", open)
	}
	for _, name := range bookkeeping(s) {
		if name == "journal" || strings.HasPrefix(name, "leases/") {
			t.Errorf("%s is left", name)
		}
	}
}

// outcomes gives a history as "1 succeeded, 2 undone".
func outcomes(t *testing.T, s *Story) string {
	t.Helper()
	revisions, err := applier.Revisions(t.Context(), s.Client, "app", applier.Namespace(s.Namespace))
	Must(t, err)
	var parts []string
	for _, r := range revisions {
		parts = append(parts, fmt.Sprint(r.Number, " ", r.Outcome))
	}
	return strings.Join(parts, ", ")
}

// starts counts the creates of a Job that a process has made.
func starts(s *Story, name string) int {
	return len(s.Via.Requests().Where(func(r proxy.Request) bool {
		return writeOf("create", "jobs")(r) && r.Code == http.StatusCreated && strings.Contains(string(r.Body), "-"+name+":")
	}))
}

func isUndone(t *testing.T, err error, words ...string) {
	t.Helper()
	if Mentions(t, err, words...); errors.Is(err, applier.ErrPartial) {
		t.Fatalf("want a run that is undone, got %v", err)
	}
}

func isPartial(t *testing.T, err error, words ...string) {
	t.Helper()
	if Mentions(t, err, words...); !errors.Is(err, applier.ErrPartial) {
		t.Fatalf("want ErrPartial, got %v", err)
	}
}

// davit runs the command, and fails the test unless it exits with code and prints each of the words.
func davit(t *testing.T, s *Story, code int, manifests, args string, words ...string) {
	t.Helper()
	command := harness.Command{Kubeconfig: s.Via.Kubeconfig, Args: strings.Fields(args)}
	if manifests != "" {
		command.Stdin, command.Args = "---\n"+s.Expand(manifests), append(command.Args, "-f", "-")
	}
	result := command.Run(t)
	if result.Code != code {
		t.Fatalf("want exit code %d:\n%s", code, result)
	}
	Mentions(t, errors.New(result.Stdout+result.Stderr), words...)
}
