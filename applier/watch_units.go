package applier

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/status"
)

// WatchUnits makes [Watch] report each pod of the set's workloads too, with [UnitFound], [UnitChanged] and [UnitGone].
// The events lead to the pods' latest state, and may leave out one that passed while the loop's body ran.
//
// [Watch] takes it.
type WatchUnits bool

func (v WatchUnits) to(o *Options) { o.WatchUnits = bool(v) }

// units holds the pods of each member, as they were last reported.
type units map[meta.ID][]status.PodReport

// update returns what has happened to the pods of a member, given its latest report. Those that are gone come first.
func (u units) update(member resources.StatusResult) ([]Event, error) {
	if member.Report.PodsUnread {
		return nil, fmt.Errorf("%s: its units are not known: %s", member.ID, member.Report.Message)
	}
	id := meta.ID(member.ID)
	events := unitEvents(member.ID, member.Report, u[id])
	u[id] = slices.Clone(member.Report.Pods)
	return events, nil
}

// forgetUnless returns a [UnitGone] for each pod of the members that are missing or have left the set.
func (u units) forgetUnless(isMember func(meta.ID) bool) []Event {
	var events []Event
	for _, id := range slices.SortedFunc(maps.Keys(u), meta.ID.Compare) {
		if !isMember(id) {
			report := status.Report{Status: status.Unknown, Message: "not found, or no longer a member"}
			events = append(events, unitEvents(resources.ID(id), report, u[id])...)
			delete(u, id)
		}
	}
	return events
}

// unitEvents compares the pods in a member's report with those that it had earlier.
func unitEvents(member resources.ID, report status.Report, earlier []status.PodReport) []Event {
	var events []Event
	add := func(eventType EventType, unit status.PodReport) {
		events = append(events, Event{Type: eventType, ID: member, Report: report, Unit: &unit})
	}
	before, now := byIdentity(earlier), byIdentity(report.Pods)
	for _, unit := range earlier {
		if _, stays := now[identityOf(unit)]; !stays {
			add(UnitGone, unit)
		}
	}
	for _, unit := range report.Pods {
		if was, isKnown := before[identityOf(unit)]; !isKnown {
			add(UnitFound, unit)
		} else if hasUnitChanged(was, unit) {
			add(UnitChanged, unit)
		}
	}
	return events
}

// unitIdentity has the name too, since client-go's fake gives a pod no UID.
type unitIdentity struct {
	name string
	uid  types.UID
}

func identityOf(unit status.PodReport) unitIdentity { return unitIdentity{unit.Name, unit.UID} }

func byIdentity(pods []status.PodReport) map[unitIdentity]status.PodReport {
	found := make(map[unitIdentity]status.PodReport, len(pods))
	for _, pod := range pods {
		found[identityOf(pod)] = pod
	}
	return found
}

// hasUnitChanged leaves out Outdated, which is unknown for a moment after each change to the workload.
func hasUnitChanged(was, is status.PodReport) bool {
	return was.Status != is.Status || was.Message != is.Message || was.Node != is.Node || !slices.Equal(was.Addresses, is.Addresses)
}
