package merge_test

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/internal/managed/managedtest"
	"github.com/davit-k8s/davit/internal/merge"
	"github.com/davit-k8s/davit/internal/tree"
)

const app = "template.spec.containers[name=app]"

func TestPatch(t *testing.T) {
	for _, c := range []struct {
		kind         kind
		live, target string
		patchType    types.PatchType
		want         string
	}{
		{inDeployment, "replicas: 1, paused: true", "replicas: 2", types.StrategicMergePatchType, `"spec":{"paused":null,"replicas":2}`},
		{inService, "ports: [{port: 1}]", "ports: [{port: 1}, {port: 1, protocol: UDP}]", types.StrategicMergePatchType, `"ports":[{"port":1},{"port":1,"protocol":"UDP"},{"$patch":"replace"}]`},
		{inMetadata, "finalizers: [a, b]", "finalizers: [b]", types.StrategicMergePatchType, `"$deleteFromPrimitiveList/finalizers":["a"]`},
		{inCustom, "a: 1", "a: 9007199254740993", types.MergePatchType, `{"metadata":{"resourceVersion":"7"},"spec":{"a":9007199254740993}}`},
		{inCustom, "a: 1", "a: null", types.JSONPatchType, `{"op":"test","path":"/spec","value":{"a":1}},{"op":"add","path":"/spec","value":{"a":null}}`},
	} {
		live := tree.With(c.kind.parse(t, c.live), "7", "metadata", "resourceVersion")
		patchType, body, err := merge.Patch(live, tree.With(c.kind.parse(t, c.target), "7", "metadata", "resourceVersion"))
		if err != nil || patchType != c.patchType || !strings.Contains(string(body), c.want) {
			t.Errorf("%s: got %s %s (%v), want %s with %s", c.target, patchType, body, err, c.patchType, c.want)
		}
	}
}

func TestBothPatchesCarryATakeOver(t *testing.T) {
	o := &object{t: t, kind: inContainer}
	o.serverSideApply("image: a", "helm")
	result, _ := o.declare("image: a").Merge(o.live, merge.Options{TakeOver: []string{"helm"}})
	_, merged, _ := merge.Patch(o.live, result.Target)
	_, tested, _ := merge.TestedPatch(o.live, result.Target)
	for _, want := range []struct{ body, part string }{
		{string(merged), `"manager":"davit"`},
		{string(tested), `{"op":"test","path":"/metadata/managedFields/0"`},
		{string(tested), `{"op":"add","path":"/metadata/managedFields"`},
	} {
		if !strings.Contains(want.body, want.part) {
			t.Errorf("%s lacks %s", want.body, want.part)
		}
	}
}

func TestLanded(t *testing.T) {
	o := &object{t: t, kind: inContainer}
	o.apply("image: a", merge.Options{})
	before := o.live
	target := o.apply("image: b", merge.Options{}).Target
	written := o.live
	o.set("image: b, tty: true", "other")
	extended := o.live
	o.live = before
	o.set("image: b", "other")
	for name, c := range map[string]struct {
		live tree.Object
		want []string
	}{
		"nothing happened":           {before, nil},
		"it landed":                  {written, []string{app + ".image"}},
		"and another wrote since":    {extended, []string{app + ".image"}},
		"another made the same edit": {o.live, nil},
	} {
		from, to, landed := merge.Landed(before, target, c.live, "davit")
		if same(t, name, landed, c.want != nil); landed {
			same(t, name, merge.Fields(merge.Changes(from, to)), c.want)
		}
	}
}

func TestAWriteOfOwnershipAloneIsSeenToHaveLanded(t *testing.T) {
	o := &object{t: t, kind: inContainer}
	o.serverSideApply("image: a", "helm")
	o.apply("image: a", merge.Options{})
	before := o.live
	target := o.apply("image: a", merge.Options{TakeOver: []string{"helm"}}).Target
	_, _, early := merge.Landed(before, target, before, "davit")
	_, _, late := merge.Landed(before, target, o.live, "davit")
	same(t, "landed, before and after", []bool{early, late}, []bool{false, true})
}

func TestWhatTheServerIgnoredIsNamed(t *testing.T) {
	o := &object{t: t, kind: inContainer}
	o.apply("image: a, tty: true, workingDir: w, terminationMessagePolicy: File", merge.Options{})
	d := o.declare("image: b")
	result, _ := d.Merge(o.live, merge.Options{})
	answer := managedtest.Update(t, o.live, tree.With(result.Target, container(t, "image: a, tty: true, terminationMessagePolicy: File")["template"], "template"), "davit")
	same(t, "not stored", d.NotStored(answer, merge.Options{}), []string{app + ".image"})
	same(t, "not removed", merge.NotRemoved(o.live, result.Target, answer), []string{app + ".tty"})
	same(t, "not edited", merge.NotEdited(container(t, "image: a"), container(t, "image: b, tty: true"), answer), []string{app + ".image"})
}

func TestAdmissionExplainsOnlyWhatLiveHas(t *testing.T) {
	o := &object{t: t, kind: inContainer}
	o.apply("image: a, workingDir: w", merge.Options{})
	o.set("image: mirror/a, workingDir: w", "davit")
	for _, c := range []struct {
		intent, admitted string
		explains         bool
	}{
		{"image: a, workingDir: w", "image: mirror/a, workingDir: w, tty: true", true},
		{"image: a, workingDir: new", "image: mirror/a, workingDir: new", true},
		{"image: b, workingDir: w", "image: mirror/b, workingDir: w", false},
		{"image: a, workingDir: w", "image: a, workingDir: w", false},
		{"image: a, workingDir: w", "image: mirror/a, workingDir: from-its-name", false},
	} {
		d, explains := o.declare(c.intent).AsAdmitted(inContainer.parse(t, c.admitted), o.live, merge.Options{})
		if same(t, c.admitted, explains, c.explains); explains {
			result, _ := d.Merge(o.live, merge.Options{})
			same(t, "image", tree.Maps(result.Target, "template", "spec", "containers")[0]["image"], any("mirror/a"))
		}
	}
}
