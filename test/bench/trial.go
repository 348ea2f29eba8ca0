package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/davit-k8s/davit/test/bench/internal/usage"
)

// trial is one workload of one scenario, run by several tools.
type trial struct {
	*lab
	scenario scenario
	tools    []tool
	inputs   []*input // by revision
	checker  *checker
	results  *results
}

// pass says how one life of the batch is run and what is recorded of it.
type pass struct {
	// proxied goes through the proxy, and records requests and bytes.
	proxied bool
	timed   bool
}

func (l *lab) runScenario(ctx context.Context, w io.Writer, s scenario) error {
	if !slices.ContainsFunc(s.steps, l.reports) {
		return skipped("it has none of the chosen steps")
	}
	if s.larger != nil {
		return l.runScale(ctx, w, s)
	}
	t, err := l.newTrial(ctx, s, s.workload, where(l.options.tools, s.includes))
	if err != nil {
		return err
	}
	proxied := s.roundTrip > 0
	if !proxied && l.options.count {
		if err := t.run(ctx, pass{proxied: true}, 1); err != nil {
			return err
		}
	}
	if err := t.run(ctx, pass{proxied: proxied, timed: true}, l.options.repeats); err != nil {
		return err
	}
	printComparison(w, t.results, s.targets)
	if s.application != "" {
		l.applications = append(l.applications, applicationResults{s, t.results})
	}
	return nil
}

// runScale gives each size the same number of objects in all, so the larger has fewer repeats.
// Its subject is the client's own cost, so it can afford the proxy.
func (l *lab) runScale(ctx context.Context, w io.Writer, s scenario) error {
	own := where(l.options.tools, func(t tool) bool { return t.name == davit.name || t.name == davitCommand.name })
	if len(own) == 0 {
		return skipped("it is for davit, which was not chosen")
	}
	var sizes []*results
	for _, load := range []workload{s.workload, s.larger} {
		t, err := l.newTrial(ctx, s, load, own)
		if err != nil {
			return err
		}
		sizes = append(sizes, t.results)
		repeats := max(1, l.options.repeats*sizes[0].objects/t.results.objects)
		if err := t.run(ctx, pass{proxied: true, timed: true}, repeats); err != nil {
			return err
		}
	}
	printScale(w, sizes[0], sizes[1])
	return nil
}

// warmUp fills the tools' discovery caches, which they keep for each server address, and the server's own.
func (l *lab) warmUp(ctx context.Context) error {
	s := scenario{name: "warm-up", steps: []step{create, remove}}
	t, err := l.newTrial(ctx, s, generated(len(templates)), l.options.tools)
	if err != nil {
		return err
	}
	if err := t.run(ctx, pass{proxied: true}, 1); err != nil {
		return err
	}
	return t.run(ctx, pass{}, 1)
}

func (l *lab) reports(s step) bool {
	return slices.Contains(l.options.steps, s)
}

func (l *lab) newTrial(ctx context.Context, s scenario, load workload, tools []tool) (*trial, error) {
	revisions, err := load(ctx)
	if err != nil {
		return nil, err
	}
	t := &trial{lab: l, scenario: s, tools: tools, results: newResults(len(revisions[0]), tools, where(s.steps, l.reports))}
	for _, objects := range revisions {
		in, err := writeInput(l.dir, objects)
		if err != nil {
			return nil, err
		}
		t.inputs = append(t.inputs, in)
	}
	everything := slices.Concat(revisions...)
	if err := createNamespaces(ctx, l.client, everything); err != nil {
		return nil, err
	}
	t.checker, err = newChecker(ctx, lister(l.client), everything)
	return t, err
}

// run gives each tool a turn in each repeat. Each repeat starts one tool later, so that none always
// runs first.
func (t *trial) run(ctx context.Context, p pass, repeats int) error {
	t.proxy.SetDelay(t.scenario.roundTrip)
	for repeat := range repeats {
		for i := range t.tools {
			tool := t.tools[(repeat+i)%len(t.tools)]
			if t.hasRunEnough(tool, repeat) {
				continue
			}
			if err := t.turn(ctx, tool, p); err != nil {
				return err
			}
		}
	}
	return nil
}

// hasRunEnough is true for a peer that has had its repeats. kubectl has all of them on an application, whose ratios rest on it.
func (t *trial) hasRunEnough(tool tool, done int) bool {
	isBaseline := t.scenario.application != "" && tool.name == kubectlServer.name
	return tool.peer && !isBaseline && done >= t.options.peerRepeats
}

func (t *trial) turn(ctx context.Context, tool tool, p pass) error {
	if _, failed := t.results.failures[tool.name]; failed {
		return nil
	}
	err := t.life(ctx, tool, p)
	if refused, ok := errors.AsType[refusal](err); ok && tool.peer && t.scenario.peersMayFail {
		progress(fmt.Sprintf("%s: %s fails: %s", t.scenario, tool, refused.brief()))
		t.results.failures[tool.name] = refused.brief()
		return t.clear(ctx)
	}
	return err
}

// life takes the batch from nothing to nothing, so the next tool can use the same names.
func (t *trial) life(ctx context.Context, tool tool, p pass) error {
	j := job{kubeconfig: t.kubeconfig(p.proxied)}
	var times []string
	for _, s := range t.scenario.steps {
		if s != create && s != remove && !t.reports(s) {
			continue
		}
		j.step, j.previous, j.profile = s, j.input, t.profile(tool, s, p)
		if s != remove {
			j.input = t.inputs[s.revision]
		}
		cost, err := t.measure(ctx, tool, j, p)
		if err != nil {
			return fmt.Errorf("%s, %s: %w", tool, s, err)
		}
		times = append(times, fmt.Sprintf("%s %v", s, cost.Wall.Round(time.Millisecond)))
	}
	if p.timed {
		progress(fmt.Sprintf("%s: %s: %s", t.scenario, tool, strings.Join(times, ", ")))
	}
	return nil
}

func (t *trial) measure(ctx context.Context, tool tool, j job, p pass) (usage.Usage, error) {
	if t.scenario.application != "" {
		if err := t.awaitQuiet(ctx); err != nil {
			return usage.Usage{}, fmt.Errorf("waiting for the API server to be idle: %w", err)
		}
	}
	t.proxy.Reset()
	runtime.GC() // The garbage of the last check is not collected in the tool's time.
	before := t.serverCPU()
	cost, err := t.perform(ctx, tool, j)
	if err != nil {
		return cost, err
	}
	t.results.at(tool, j.step).record(p, cost, t.serverCPU()-before, t.proxy.Requests())
	if j.step == remove {
		return cost, t.checker.awaitEmpty(ctx)
	}
	return cost, t.checker.check(ctx, tool.name, j.step, j.input.objects)
}

// clear removes what a tool that failed has left.
func (t *trial) clear(ctx context.Context) error {
	last := t.inputs[len(t.inputs)-1]
	if _, err := t.perform(ctx, floor, job{step: remove, kubeconfig: t.kubeconfig(false), input: last}); err != nil {
		return fmt.Errorf("cleaning up: %w", err)
	}
	return t.checker.awaitEmpty(ctx)
}

// profile names the profiles of a step. Each repeat overwrites those of the one before.
func (t *trial) profile(tool tool, s step, p pass) string {
	if t.options.profiles == "" || tool.name != davit.name || !p.timed || !t.reports(s) {
		return ""
	}
	name := fmt.Sprintf("%s-%d-%s", t.scenario, t.results.objects, strings.TrimSuffix(s.name, "%"))
	return filepath.Join(t.options.profiles, name)
}
