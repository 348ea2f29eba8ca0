package main

import (
	"fmt"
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

	allSteps       = []step{create, unchanged, changeFew, changeAll, upgrade, remove}
	generatedSteps = []step{create, unchanged, changeFew, changeAll, remove}
)

// scenario is a workload, a link and the steps to time.
type scenario struct {
	name, title string
	workload    workload
	// larger, if set, makes this a comparison of davit with itself on two workloads.
	larger workload
	// roundTrip, if set, is added by a proxy.
	roundTrip time.Duration
	steps     []step
	// peersMayFail reports a peer's refusal of the workload, in place of ending the run.
	peersMayFail bool
	targets      targets
}

func (s scenario) String() string { return s.name }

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

func scenarios(n sizes) []scenario {
	nearFloor := map[step]float64{create: 1.2, unchanged: 2, changeFew: 1.2, changeAll: 1.2, remove: 1.2}
	return []scenario{{
		name: "loopback", title: fmt.Sprintf("%d objects on loopback", n.loopback),
		workload: generated(n.loopback), steps: generatedSteps,
		targets: targets{
			overPeer:  map[step]float64{create: 2.5, unchanged: 15, changeFew: 8, changeAll: 2.5, remove: 2.5},
			overFloor: nearFloor,
		},
	}, {
		name: "slow", title: fmt.Sprintf("%d objects with a 20 ms round trip", n.slow),
		workload: generated(n.slow), steps: generatedSteps, roundTrip: 20 * time.Millisecond,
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
	}, {
		// Last, because the server is still busy with the schemas of CRDs for a while after they go.
		name: "kube-prometheus", title: "kube-prometheus on loopback, without its Namespace and APIService",
		workload: application("kube-prometheus"), steps: []step{create, unchanged, upgrade, remove}, peersMayFail: true,
	}}
}
