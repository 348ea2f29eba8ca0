package main

import (
	"fmt"
	"math"
	"slices"
)

// none stands in a table for a figure that was not taken.
const none = "–"

// sample is the repeated measurements of one thing.
type sample []float64

func (s *sample) add(value float64) {
	*s = append(*s, value)
}

// median is 0 for an empty sample.
func (s sample) median() float64 {
	if len(s) == 0 {
		return 0
	}
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

// geometricMean is 0 for a sample that holds a 0, which is a figure that was not taken.
func (s sample) geometricMean() float64 {
	product := 1.0
	for _, value := range s {
		product *= value
	}
	return math.Pow(product, 1/float64(len(s)))
}

// format gives the median in some unit, with a number of decimals.
func (s sample) format(unit float64, decimals int) string {
	if len(s) == 0 {
		return none
	}
	return fmt.Sprintf("%.*f", decimals, s.median()/unit)
}

// withSpread gives the median, and then the least and the greatest value if there are several.
func (s sample) withSpread() string {
	if len(s) < 2 {
		return s.format(1, 3)
	}
	return fmt.Sprintf("%.3f (%.3f–%.3f)", s.median(), slices.Min(s), slices.Max(s))
}

// bound is the side of a target on which a ratio must lie.
type bound string

const (
	atLeast bound = "≥"
	atMost  bound = "≤"
)

// ratio gives a over b, judged against a target unless that is 0. Either figure is 0 if it was not taken.
func ratio(a, b float64, side bound, target float64) string {
	if a == 0 || b == 0 {
		return none
	}
	value := a / b
	if target == 0 {
		return fmt.Sprintf("%.2fx", value)
	}
	met := side == atLeast && value >= target || side == atMost && value <= target
	return fmt.Sprintf("%.2fx (%s %gx: %s)", value, side, target, verdict(met))
}

func verdict(met bool) string {
	if met {
		return "met"
	}
	return "**missed**"
}
