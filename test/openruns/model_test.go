package openruns_test

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/test/harness"
	. "github.com/davit-k8s/davit/test/story"
)

var (
	firstSeed  = flag.Uint64("model.first", 1, "the first seed of the model test")
	seeds      = flag.Uint64("model.seeds", 3, "how many seeds the model test plays")
	operations = flag.Int("model.operations", 25, "how many operations the model test plays with each seed")
)

func TestEveryClaimHoldsInLongSequences(t *testing.T) {
	t.Parallel()
	faults := []modelFault{noFault, noFault, noFault, death, death, death, pause, lostAnswer, cancellation, otherWriter}
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			m := newModel(t, seed)
			for range *operations {
				kind := m.random.IntN(len(faults))
				t.Log("fault", kind)
				m.play(m.drawOperation(m.sets[m.random.IntN(2)]), faults[kind], m.random.IntN(20))
			}
		})
	}
}

// sighting is one object as the model sees it.
type sighting struct {
	Version  string
	IsMember bool
}

// modelSet is what the model knows of one set.
type modelSet struct {
	name, id string
	// settled is what the set was when it last had no open run, and before what it was before the current operation.
	settled, before map[string]sighting
	// goals holds, by the name of its first journal, the release that each open run is to leave.
	goals map[string]*modelRelease
	// latest is the release that was last applied. generation counts the tries to end the set, after which a migration may run again.
	latest     *modelRelease
	generation int
	// foreign is the field that another writer has last set, and foreignIn the UID of the object that it did so in.
	foreign   string
	foreignIn types.UID
}

type model struct {
	t        *testing.T
	s        *Story
	random   *rand.Rand
	sets     [2]*modelSet
	releases map[string]*modelRelease
	ran      *successes
	kept     map[string]types.UID
}

func newModel(t *testing.T, seed uint64) *model {
	s := New(t)
	m := &model{t: t, s: s, random: rand.New(rand.NewPCG(seed, 0)), releases: map[string]*modelRelease{}, ran: countSuccesses(t, s), kept: map[string]types.UID{}}
	for i, name := range []string{"left", "right"} {
		id, err := set.New(name, s.Namespace)
		Must(t, err)
		s.Create(secret(name+"-theirs", "theirs"))
		m.sets[i] = &modelSet{name: name, id: id.ID, goals: map[string]*modelRelease{}}
		m.sets[i].settled = m.look(m.sets[i])
	}
	return m
}

// The two goals that end a set.
var deleted, disowned = &modelRelease{version: "deleted"}, &modelRelease{version: "disowned"}

// operation is one command. goal is what it leaves if it succeeds, and nil for an abort.
type operation struct {
	name string
	set  *modelSet
	goal *modelRelease
	do   func(process, ...applier.Option) (applier.Result, error)
}

func (op operation) run(p process, opts ...applier.Option) error {
	_, err := op.do(p, append(opts, applier.Set(op.set.name))...)
	return err
}

func (m *model) drawOperation(of *modelSet) operation {
	applying := func(name string, r *modelRelease, more ...applier.Option) operation {
		of.latest = r
		return operation{name, of, r, func(p process, opts ...applier.Option) (applier.Result, error) {
			return p.apply(Join(r.documents...), slices.Concat(r.options, more, opts)...)
		}}
	}
	open, draw := m.openRuns(of), m.random.IntN(20)
	switch {
	case len(open) > 0 && draw < 5:
		return operation{"abort", of, nil, process.abort}
	case len(open) > 0 && draw < 9:
		return operation{"resume", of, of.goals[open[len(open)-1]], process.resume}
	case of.latest != nil && draw >= 9 && draw < 12:
		return applying("apply again", of.latest)
	case draw == 12:
		of.latest, of.generation = nil, of.generation+1
		return operation{"delete", of, deleted, process.delete}
	case draw == 13:
		of.latest, of.generation = nil, of.generation+1
		return operation{"disown", of, disowned, func(p process, opts ...applier.Option) (applier.Result, error) {
			return applier.Disown(p.ctx, p.Davit, of.name, "", append(opts, applier.Namespace(p.Namespace))...)
		}}
	case draw == 14 || draw == 15:
		if op, isPossible := m.drawRollback(of); isPossible {
			return op
		}
	}
	version := fmt.Sprint("v", len(m.releases)+1)
	m.releases[version] = newModelRelease(m.random, of.name, version, fmt.Sprint("g", of.generation, "m", m.random.IntN(3)))
	return applying("apply", m.releases[version], applier.NoRollback(draw == 16), applier.NoBlock(draw == 17))
}

func (m *model) drawRollback(of *modelSet) (_ operation, isPossible bool) {
	revisions, _ := applier.Revisions(m.t.Context(), m.s.Client, of.name, applier.Namespace(m.s.Namespace)) // The set may not exist.
	revisions = slices.DeleteFunc(revisions, func(r applier.Revision) bool { return r.Outcome != applier.OutcomeSucceeded })
	if len(revisions) == 0 {
		return operation{}, false
	}
	target := revisions[m.random.IntN(len(revisions))]
	return operation{"rollback", of, m.releases[target.Message], func(p process, opts ...applier.Option) (applier.Result, error) {
		return p.rollBack(target.Number, append(opts, applier.Message(target.Message))...)
	}}, true
}

func (m *model) play(op operation, fault modelFault, n int) {
	goal := "nothing"
	if op.goal != nil {
		goal = fmt.Sprint(op.goal.version, op.goal.names, op.goal.jobs)
	}
	m.t.Log(op.name, op.set.name, "to", goal, "with a fault after write", n)
	if op.set.before = m.look(op.set); len(m.openRuns(op.set)) == 0 {
		op.set.settled = op.set.before
	}
	fault(m, op, n)
	if m.expectInvariants(); m.t.Failed() {
		m.t.FailNow()
	}
}

// look returns the objects that are the set's, or are named for it.
func (m *model) look(of *modelSet) map[string]sighting {
	seen := map[string]sighting{}
	for _, resource := range []string{"configmaps", "secrets", "deployments", "statefulsets"} {
		for _, obj := range m.s.List(resource) {
			isMember := obj.GetLabels()["applyset.kubernetes.io/part-of"] == of.id
			if (isMember || strings.HasPrefix(obj.GetName(), of.name+"-")) && obj.GetDeletionTimestamp() == nil {
				seen[obj.GetName()] = sighting{obj.GetLabels()["version"], isMember}
			}
		}
	}
	return seen
}

// openRuns names each open run by its first journal. It reads the parent itself, so that it never waits for a Lease.
func (m *model) openRuns(of *modelSet) (names []string) {
	parent, err := m.s.Client.CoreV1().ConfigMaps(m.s.Namespace).Get(m.t.Context(), "davit-set-"+of.name, metav1.GetOptions{})
	if err != nil || parent.Data["runs.json"] == "" {
		return nil
	}
	var runs set.Runs
	Must(m.t, json.Unmarshal([]byte(parent.Data["runs.json"]), &runs))
	for _, run := range runs.Open {
		names = append(names, fmt.Sprint(run.Journals[:min(1, len(run.Journals))]))
	}
	return names
}

// isOpenAfter notes the goal of a run that an operation has opened.
func (m *model) isOpenAfter(op operation) bool {
	open := m.openRuns(op.set)
	for _, name := range open {
		if _, isKnown := op.set.goals[name]; !isKnown {
			op.set.goals[name] = op.goal
		}
	}
	return len(open) > 0
}

// expectClaim checks what the error of an operation claims, and with it the exit code of the command.
func (m *model) expectClaim(op operation, err error) {
	m.t.Log("it returned", err)
	now, isOpen := m.look(op.set), m.isOpenAfter(op)
	var untrue error
	switch {
	case err == nil && isOpen:
		untrue = errors.New("a run is open")
	case err == nil:
		if untrue = m.whyNotAtGoal(op, now); op.goal != nil {
			m.expectJobsToHaveRun(op.goal)
		}
	case errors.Is(err, applier.ErrPartial):
		if !isOpen {
			untrue = errors.New("no run is open")
		}
	case errors.Is(err, applier.ErrInProgress) && isOpen:
	case isOpen:
		untrue = whyNotBack(now, op.set.before)
	default:
		untrue = whyNotBack(now, op.set.settled)
	}
	if untrue != nil {
		m.t.Errorf("%s has returned %v, but %v", op.name, err, untrue)
	}
}

// expectAllOrNothing checks an operation that has claimed nothing: its run is open, or it has done all or nothing.
func (m *model) expectAllOrNothing(op operation) {
	now := m.look(op.set)
	if notOld, notNew := whyNotBack(now, op.set.settled), m.whyNotAtGoal(op, now); !m.isOpenAfter(op) && notOld != nil && notNew != nil {
		m.t.Errorf("%s has left no open run, but %v, and %v", op.name, notOld, notNew)
	}
}

// whyNotBack allows for the objects that an undo never deletes.
func whyNotBack(now, was map[string]sighting) error {
	now = maps.Clone(now)
	maps.DeleteFunc(now, func(name string, seen sighting) bool {
		_, existed := was[name]
		return !existed && isKept(name) && !seen.IsMember
	})
	if !maps.Equal(now, was) {
		return fmt.Errorf("the set is\n%v\nand was\n%v", now, was)
	}
	return nil
}

func (m *model) whyNotAtGoal(op operation, now map[string]sighting) error {
	if op.goal == nil {
		return whyNotBack(now, op.set.settled)
	}
	goal := op.goal
	for _, name := range goal.names {
		seen, isShared := now[name], strings.HasSuffix(name, "-shared")
		if seen.IsMember == isShared || seen.Version != goal.version && !keepsItsVersion(name) {
			return fmt.Errorf("%s is %+v", name, seen)
		}
	}
	for name, seen := range now {
		isToBeDeleted := op.goal != disowned && op.set.settled[name].IsMember && op.set.before[name].IsMember
		if !slices.Contains(goal.names, name) && !isKept(name) && (seen.IsMember || isToBeDeleted) {
			return fmt.Errorf("%s is left", name)
		}
	}
	for name, was := range op.set.before {
		if _, exists := now[name]; goal == disowned && !exists && name != contested {
			return fmt.Errorf("%s is gone, and was %+v", name, was)
		}
	}
	return nil
}

// expectInvariants checks what holds after every operation.
func (m *model) expectInvariants() {
	uids := map[string]types.UID{}
	for _, obj := range m.s.List("configmaps") {
		uids[obj.GetName()] = obj.GetUID()
	}
	for name, uid := range m.kept {
		Same(m.t, "the UID of "+name, uids[name], uid)
	}
	for _, of := range m.sets {
		if settings := of.name + "-settings"; of.foreign != "" && uids[settings] == of.foreignIn {
			m.s.Expect("configmap/"+settings, "{.data.foreign}", of.foreign)
		}
		for name, uid := range uids {
			if isKept(name) && strings.HasPrefix(name, of.name) && len(m.openRuns(of)) == 0 {
				m.kept[name] = uid
			}
		}
	}
	for _, r := range m.releases {
		for _, image := range r.jobs {
			if runs := m.ran.of(image); strings.Contains(image, "-migrate:") && runs > 1 {
				m.t.Errorf("%s has run %d times", image, runs)
			}
		}
	}
}

// expectJobsToHaveRun waits for the watch that counts them.
func (m *model) expectJobsToHaveRun(r *modelRelease) {
	for _, image := range r.jobs {
		harness.Eventually(m.t, image+" has succeeded", func() error {
			if m.ran.of(image) == 0 {
				return errors.New("it has not")
			}
			return nil
		})
	}
}

func (m *model) writeForeignField(of *modelSet) {
	value := fmt.Sprint("f", len(m.releases))
	patch := []byte(`{"data":{"foreign":"` + value + `"}}`)
	settings, err := m.s.Client.CoreV1().ConfigMaps(m.s.Namespace).Patch(m.t.Context(), of.name+"-settings", types.MergePatchType, patch, metav1.PatchOptions{FieldManager: "other"})
	if err == nil { // The set may not be installed.
		of.foreign, of.foreignIn = value, settings.UID
	}
}
