// Package hold knows the fields by which a spec keeps its controller from finishing.
package hold

import (
	"fmt"
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/tree"
)

// ReasonOutdatedPodUnwell is the reason in the report of a workload that would be held, were it not for the pods that its hold leaves in place.
const ReasonOutdatedPodUnwell = "OutdatedPodUnwell"

// Switches are the fields of a spec that halt a controller when true.
func Switches() [][]string {
	return [][]string{
		{"spec", "suspend"}, {"spec", "suspended"}, {"spec", "paused"}, {"spec", "pause"}, {"spec", "stopped"},
		{"spec", "hibernate"}, {"spec", "hibernation", "enabled"}, {"spec", "runPolicy", "suspend"},
	}
}

// holdingFields are the other fields that hold, each with the test of its value as text.
var holdingFields = []struct {
	path  string
	holds func(value string) bool
}{
	{"spec.parallelism", isOneOf("0")},
	{"spec.running", isOneOf("false")},
	{"spec.runStrategy", isOneOf("Halted", "Manual")},
	{"spec.updateStrategy.type", isOneOf("OnDelete")},
	{"spec.updateStrategy.paused", isOneOf("true")},
	{"spec.updateStrategy.partition", keepsPods},
	{"spec.updateStrategy.rollingUpdate.paused", isOneOf("true")},
	{"spec.updateStrategy.rollingUpdate.partition", keepsPods},
}

func isOneOf(values ...string) func(string) bool {
	return func(value string) bool { return slices.Contains(values, value) }
}

func keepsPods(partition string) bool { return partition != "0" && partition != "0%" }

// Undeclared returns the fields by which a live object is held, and to which its declaration gives no such value.
func Undeclared(intent, live tree.Object) []string {
	return slices.DeleteFunc(fieldsOf(live), func(field string) bool {
		path := strings.Split(field, ".")
		return fmt.Sprint(tree.At(intent, path...)) == fmt.Sprint(tree.At(live, path...))
	})
}

// fieldsOf returns the fields by which an object's spec holds its controller back.
func fieldsOf(obj tree.Object) []string {
	var fields []string
	for _, path := range Switches() {
		if tree.At(obj, path...) == true {
			fields = append(fields, strings.Join(path, "."))
		}
	}
	for _, field := range holdingFields {
		if value := tree.At(obj, strings.Split(field.path, ".")...); value != nil && field.holds(fmt.Sprint(value)) {
			fields = append(fields, field.path)
		}
	}
	return fields
}
