package main

import "testing"

func TestMedianAndSpread(t *testing.T) {
	for want, values := range map[string]sample{
		none:                  nil,
		"2.000":               {2},
		"2.000 (1.000–9.000)": {9, 1, 2},
		"2.500 (1.000–9.000)": {3, 9, 1, 2},
	} {
		if got := values.withSpread(); got != want {
			t.Errorf("%v gives %q, want %q", values, got, want)
		}
	}
}

func TestGeometricMean(t *testing.T) {
	for want, values := range map[float64]sample{4: {2, 8}, 3: {3}, 0: {2, 0}} {
		if got := values.geometricMean(); got != want {
			t.Errorf("%v gives %v, want %v", values, got, want)
		}
	}
}

func TestRatioIsJudgedOnItsSideOfTheTarget(t *testing.T) {
	for _, c := range []struct{ got, want string }{
		{ratio(6, 1, atLeast, 6), "6.00x (≥ 6x: met)"},
		{ratio(5, 1, atLeast, 6), "5.00x (≥ 6x: **missed**)"},
		{ratio(1, 1, atMost, 1.2), "1.00x (≤ 1.2x: met)"},
		{ratio(3, 2, atMost, 1.2), "1.50x (≤ 1.2x: **missed**)"},
		{ratio(3, 2, atMost, 0), "1.50x"},
		{ratio(0, 2, atMost, 1.2), none},
		{ratio(2, 0, atLeast, 6), none},
	} {
		if c.got != c.want {
			t.Errorf("got %q, want %q", c.got, c.want)
		}
	}
}

func TestFastestGoesByMedianAndSkipsToolsThatDidNotRun(t *testing.T) {
	r := newResults(1, tools, allSteps)
	r.at(kubectlClient, create).seconds = sample{1, 5, 5}
	r.at(kubectlServer, create).seconds = sample{4, 4, 9}
	if best, seconds := r.fastest(create, tools); best.name != kubectlServer.name || seconds != 4 {
		t.Errorf("got %s in %v s, want %s in 4 s", best, seconds, kubectlServer)
	}
}
