package rollout

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/canary"
)

// lineupOf reads the units from the lowest ordinal up, separated by commas. Each has a ready pod unless its words say otherwise.
func lineupOf(text string) lineup {
	l := lineup{last: canary.Units{Last: "leader=true"}.LastSelector()}
	for i, words := range strings.Split(text, ",") {
		is := func(word string) bool { return strings.Contains(words, word) }
		object := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: "present", Labels: map[string]string{"leader": fmt.Sprint(is("leader"))}}}
		pod := Pod{Object: object, Terminating: is("going"), Ready: !is("ailing") && !is("going")}
		pod.Available = pod.Ready && !is("fresh")
		unit := slot{name: fmt.Sprint(i), index: i, wanted: !is("surplus")}
		if !is("missing") {
			unit.pods = []Pod{pod}
		}
		if l.units = append(l.units, unit); is("due") {
			l.due = append(l.due, unit)
		}
		if is("begun") {
			l.stored = l.stored.WithTurn(canary.Turn{Unit: unit.name, Pod: "present"})
		} else if is("replaced") {
			l.stored = l.stored.WithTurn(canary.Turn{Unit: unit.name, Pod: "earlier"})
		}
	}
	return l
}

func TestWhichUnitGoesNext(t *testing.T) {
	const forward, abort, parallel = "forward", "abort", "parallel"
	for name, c := range map[string]struct{ mode, units, want string }{
		"the highest first":                     {forward, "due, due, due", "begin 2"},
		"the leader is passed over":             {forward, "due, due, due leader", "begin 1"},
		"the leader at the end":                 {forward, "ok, due leader, ok", "begin 1"},
		"several leaders from the highest":      {forward, "due leader, due leader, ok", "begin 1"},
		"a turn goes on":                        {forward, "due, due begun, due", "replace 1"},
		"a drained unit need not be ready":      {forward, "due, due begun ailing", "replace 1"},
		"a new leader is given back":            {forward, "due, due begun leader ailing", "end 1"},
		"a pod that is going":                   {forward, "due, begun going", "await 1"},
		"a pod that is not available yet":       {forward, "due, replaced fresh", "await 1"},
		"a turn ends before the next":           {forward, "due, replaced", "end 1"},
		"the last turn ends":                    {forward, "replaced, ok", "end 0"},
		"nothing is left":                       {forward, "ok, ok", "await "},
		"another unit is not ready":             {parallel, "due ailing, missing, due", "await 0 1"},
		"another has failed since the drain":    {forward, "due, due begun, ailing", "await 2"},
		"a scale-down comes first":              {forward, "due, surplus", "await 1"},
		"a turn that was scaled away":           {forward, "due, surplus replaced", "drop 1"},
		"the controller would not replace it":   {forward, "due ailing, due ailing", "await 0"},
		"in parallel it would":                  {parallel, "due ailing, due ailing", "begin 1"},
		"an abort keeps the order":              {abort, "due, due, due leader", "begin 1"},
		"an abort gives a drained unit back":    {abort, "begun ailing, due", "end 0"},
		"broken pods first, the lowest first":   {abort, "due, due ailing leader, due ailing", "begin 1"},
		"a broken pod does not wait":            {abort, "due ailing, ok, replaced missing", "begin 0"},
		"their turns end once all are back":     {abort, "replaced, replaced missing", "await 1"},
		"a ready pod waits in an abort too":     {abort, "ailing, due", "await 0"},
		"what AfterUnit has refused goes first": {abort, "due replaced leader, due", "begin 0"},
	} {
		l := lineupOf(c.units)
		l.aborting, l.isOrdered = c.mode == abort, c.mode != parallel
		m := l.next()
		verb := map[action]string{await: "await", beginTurn: "begin", replacePod: "replace", endTurn: "end", dropTurn: "drop"}[m.action]
		if got := verb + " " + m.unit.name + strings.Join(namesOf(m.awaited), " "); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
