package main

import (
	"fmt"
	"slices"
	"time"
)

// step is one apply or delete of a whole batch.
type step struct {
	name string
	// revision is the revision of the workload to apply. A delete takes the one applied last.
	revision int
}

func (s step) String() string { return s.name }

var (
	create    = step{"create", 0}
	unchanged = step{"unchanged", 0}
	changeFew = step{"change-10%", 1}
	changeAll = step{"change-all", 2}
	upgrade   = step{"upgrade", 1}
	remove    = step{name: "delete"}

	allSteps         = []step{create, unchanged, changeFew, changeAll, upgrade, remove}
	generatedSteps   = []step{create, unchanged, changeFew, changeAll, remove}
	applicationSteps = []step{create, unchanged, upgrade, remove}
)

const slowRoundTrip = 20 * time.Millisecond

// scenario is a workload, a link and the steps to time.
type scenario struct {
	name, title string
	// application is the name of the workload, if that is one of the applications.
	application string
	workload    workload
	// larger, if set, makes this a comparison of davit with itself on two workloads.
	larger workload
	// roundTrip, if set, is added by a proxy.
	roundTrip time.Duration
	steps     []step
	// peers, if set, are the only ones that run, where the others would take too long.
	peers []tool
	// peersMayFail reports a peer's refusal of the workload, in place of ending the run.
	peersMayFail bool
	targets      targets
}

func (s scenario) String() string { return s.name }

func (s scenario) includes(t tool) bool {
	return !t.peer || s.peers == nil || slices.ContainsFunc(s.peers, func(peer tool) bool { return peer.name == t.name })
}

// targets holds the ratios to reach. A step that a map lacks has none.
type targets struct {
	// overPeer is the least that the fastest peer's time may be, in units of the library's.
	overPeer map[step]float64
	// overFloor is the most that the library's time may be, in units of the floor's.
	overFloor map[step]float64
	// overKubectl is the least that the time of kubectl's faster mode may be, in units of the command's.
	overKubectl map[step]float64
}

// The targets of the scale scenario: how much the cost of one object may grow, and the whole peak.
const (
	maxGrowth    = 1.3
	maxPeakBytes = 1 << 30
)

// meanOverKubectl is the target for the geometric mean, over the applications, of kubectl's time in units of the command's.
var meanOverKubectl = map[step]float64{create: 1.5, upgrade: 1.5}

// meanOverKubectlWithSet is the same for the command with a set.
var meanOverKubectlWithSet = map[step]float64{create: 1.5, upgrade: 1.3}

func scenarios(n sizes) []scenario {
	nearFloor := map[step]float64{create: 1.2, unchanged: 2.5, changeFew: 1.2, changeAll: 1.2, remove: 1.2}
	return append([]scenario{{
		name: "loopback", title: fmt.Sprintf("%d objects on loopback", n.loopback),
		workload: generated(n.loopback), steps: generatedSteps,
		targets: targets{
			overPeer:  map[step]float64{create: 2.5, unchanged: 15, changeFew: 8, changeAll: 2.5, remove: 2.5},
			overFloor: nearFloor,
		},
	}, {
		name: "slow", title: fmt.Sprintf("%d objects with a 20 ms round trip", n.slow),
		workload: generated(n.slow), steps: generatedSteps, roundTrip: slowRoundTrip,
		targets: targets{
			overPeer:    map[step]float64{create: 6, unchanged: 6, changeFew: 6, changeAll: 6, remove: 6},
			overFloor:   nearFloor,
			overKubectl: map[step]float64{create: 6, unchanged: 6, changeAll: 6},
		},
	}, {
		name: "one", title: "One DaemonSet on loopback",
		workload: generated(1), steps: []step{create, unchanged, changeAll, remove},
	}, {
		name: "scale", title: fmt.Sprintf("davit from %d to %d objects", n.scaleFrom, n.scaleTo),
		workload: generated(n.scaleFrom), larger: generated(n.scaleTo), steps: generatedSteps,
	}}, applicationScenarios()...) // These come last, because the server is still busy with the schemas of CRDs for a while after they go.
}

// applications are those in ../shared/apps that have CRDs, from the smallest to the largest.
var applications = []string{"multus-cni", "metallb", "csi-driver-nfs", "argo-cd", "kube-prometheus"}

// applicationsGroup names all the scenarios of applications on the command line.
const applicationsGroup = "applications"

// applicationScenarios has each application on loopback and on a slow link. Its peer is kubectl's server-side apply, which
// is the fastest on most. All peers run on the largest application.
func applicationScenarios() (all []scenario) {
	for _, roundTrip := range []time.Duration{0, slowRoundTrip} {
		for _, name := range applications {
			s := scenario{
				name: name, title: name + " on loopback", application: name, roundTrip: roundTrip,
				workload: application(name), steps: applicationSteps, peers: []tool{kubectlServer}, peersMayFail: true,
				targets: targets{
					overFloor:   map[step]float64{create: 1.25, upgrade: 1.25},
					overKubectl: map[step]float64{create: 1, upgrade: 1},
				},
			}
			if roundTrip > 0 {
				s.name, s.title = name+"-slow", fmt.Sprintf("%s with a %d ms round trip", name, roundTrip.Milliseconds())
			} else if name == applications[len(applications)-1] {
				s.peers = nil
			}
			all = append(all, s)
		}
	}
	return all
}
