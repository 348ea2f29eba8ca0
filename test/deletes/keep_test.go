package deletes_test

import (
	"errors"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	. "github.com/davit-k8s/davit/test/story"
)

func TestAnUninstallFromFilesLosesNothing(t *testing.T) {
	s := begin(t)
	claim, definition := boundClaim(s), CRD(AnySpec)
	release := Join(stays, annotated(claim, "helm.sh/resource-policy: keep"), definition)
	davit(t, s, 0, release, "apply --set app --helm-hooks")
	s.Await("pvc/data", "{.status.phase}", "Bound")
	s.Create(Gadget("theirs", ""))
	davit(t, s, 1, release, "delete --helm-hooks", "would destroy Gadget")
	davit(t, s, 1, Join(stays, strings.Replace(claim, "name: data", "name: absent", 1), definition), "delete", "would destroy")
	s.Present("configmap/stays", "gadgets.$NS.test/theirs")

	s.Remove("gadgets.$NS.test/theirs")
	davit(t, s, 0, release, "delete --helm-hooks --wait", "data kept")
	s.Absent("configmap/stays", "crd/gadgets.$NS.test", "configmap/davit-set-app", "lease/davit-set-app")
	s.Present("pvc/data")

	t.Log("any set may take the claim, and only its name deletes it")
	s.Apply(annotated(claim, keep), other)
	davit(t, s, 0, "", "delete pvc/data --wait")
	s.Absent("pvc/data")
}

func TestDeletingAPartOfASetLeavesTheSet(t *testing.T) {
	s := begin(t)
	s.Apply(Join(stays, ConfigMap("part", "")), app)
	davit(t, s, 0, ConfigMap("part", ""), "delete")
	s.Absent("configmap/part")
	s.Present("configmap/stays", "configmap/davit-set-app")
}

func TestKeepHoldsBesideUpdateNeverAndAsAnOption(t *testing.T) {
	s := begin(t)
	const never = "davit-k8s.github.io/update: never"
	s.Apply(Join(stays, annotated(ConfigMap("a", "v: old"), never), ConfigMap("b", "")), app)
	option := applier.Policy{ID: resources.ID{Kind: "ConfigMap", Name: "b"}, Keep: true}
	s.Apply(Join(stays, annotated(ConfigMap("a", "v: new"), never+", "+keep), ConfigMap("b", "")), app, option)
	Same(t, "actions", Actions(s.Apply(stays, app)), map[string]resources.Action{"stays": resources.Unchanged, "a": applier.Kept, "b": applier.Kept})
	s.Expect("configmap/a", "{.data.v}", "old")
}

func TestAKeptMemberOutlivesItsOwner(t *testing.T) {
	s := begin(t)
	s.Create(ConfigMap("owner", ""))
	owner := applier.Owner{APIVersion: "v1", Kind: "ConfigMap", Name: "owner", Namespace: s.Namespace, UID: s.Get("configmap/owner").GetUID(), Controller: true}
	s.Apply(Join(stays, ConfigMap("later", ""), ConfigMap("left", "")), app, owner)
	s.Edit("configmap/left", "{metadata: {annotations: {"+keep+"}}}")
	s.Apply(Join(stays, annotated(ConfigMap("later", ""), keep), annotated(ConfigMap("new", ""), keep)), app, owner)
	s.Remove("configmap/owner")
	s.AwaitAbsent("configmap/stays")
	s.AwaitAbsent("configmap/davit-set-app")
	for _, name := range []string{"later", "left", "new"} {
		s.Expect("configmap/"+name, "{.metadata.ownerReferences}", "")
	}
}

func TestASetDoesNotTakeWhatAnotherShares(t *testing.T) {
	s := begin(t)
	s.Apply(Join(ConfigMap("own", ""), annotated(ConfigMap("common", ""), "davit-k8s.github.io/shared: 'true'")), other)
	s.Apply(Join(stays, ConfigMap("common", "")), app)
	succeeds(t)(deleteSet(s))
	s.Present("configmap/common")
}

func TestADeletedSetLetsGoOfWhatItKeeps(t *testing.T) {
	s := begin(t)
	inner := s.Namespace + "-inner"
	namespace := object("v1", "Namespace", inner, "spec: {}")
	kept := WithMetadata(annotated(ConfigMap("kept", ""), keep), "namespace: "+inner)
	s.Apply(Join(stays, namespace, kept, object("v1", "Namespace", "default", "spec: {}")), app)
	Same(t, "actions", Actions(succeeds(t)(deleteSet(s))), map[string]resources.Action{"stays": resources.Deleted, "kept": applier.Kept, inner: applier.Kept, "default": applier.Kept})
	s.Absent("configmap/davit-set-app")
	s.Expect("namespace/default", "{.metadata.labels.applyset\\.kubernetes\\.io/part-of}", "")
	s.Apply(Join(namespace, kept), other)
}

func TestWhatAMemberHasAdoptedGoesWithIt(t *testing.T) {
	s := begin(t)
	s.Apply(Join(stays, ConfigMap("adopted", "")), app)
	s.Edit("configmap/adopted", "{metadata: {ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: stays, controller: true, uid: '"+string(s.Get("configmap/stays").GetUID())+"'}]}}")
	s.Apply(stays, app)
	s.Present("configmap/adopted")
	succeeds(t)(deleteSet(s))
	s.Absent("configmap/stays", "configmap/adopted", "configmap/davit-set-app")
}

func TestAnEmptyCRDOrNamespaceHoldsNoData(t *testing.T) {
	s := begin(t)
	inner := s.Namespace + "-inner"
	release := Join(stays, CRD(AnySpec), object("v1", "Namespace", inner, "spec: {}"))
	s.Apply(release, app)
	s.Create(WithMetadata(ConfigMap("istio-ca-root-cert", ""), "namespace: "+inner))
	kubectl(t, s, WithMetadata(object("v1", "Endpoints", "any", "subsets: []"), "labels: {a: b}, namespace: "+inner), "create --field-manager k3s -n "+inner)
	davit(t, s, 1, stays, "diff --set app", "gadgets")

	t.Log("what comes while the run is under way counts")
	before(s, writeOf("create", "configmaps"), func() { s.Create(Gadget("late", "")) })
	_, err := s.Try(Join(stays, ConfigMap("more", "")), app)
	Mentions(t, err, "would by now destroy Gadget")
	s.Present("gadgets.$NS.test/late")
	s.Remove("gadgets.$NS.test/late")
	succeeds(t)(s.Try(stays, app, waits))
	s.Absent("crd/gadgets.$NS.test", "namespace/"+inner)
}

func TestANewSchemaMayNotDropAValue(t *testing.T) {
	s := begin(t)
	s.Apply(gadgets("a: {type: integer}, b: {type: integer}, c: {type: integer}"), app)
	s.Create(Gadget("theirs", "a: 5, b: 2"))
	err := isRefusedFirst(t, s, gadgets("a: {type: integer}"), with(app), "spec.b of Gadget", "theirs")
	Same(t, "it holds data", errors.Is(err, resources.ErrHoldsData), true)
	_, err = s.Read(gadgets("a: {type: integer}"))[0].Apply(t.Context(), s.Davit)
	Mentions(t, err, "spec.b of Gadget")
	davit(t, s, 0, gadgets("a: {type: integer, maximum: 3}, b: {type: integer}"), "apply --set app", "spec.a (maximum) of Gadget")
	s.Expect("gadgets.$NS.test/theirs", "{.spec.b}", "2")
}

func TestAnOperatorOutlivesItsObjects(t *testing.T) {
	s := begin(t)
	s.Apply(Join(CRD(AnySpec), web("v1", "")), app)
	s.Create(WithMetadata(Gadget("theirs", ""), "finalizers: [a.test/clean-up]"))
	done := make(chan error)
	go func() {
		_, err := deleteSet(s, applier.AllowDataLoss(true))
		done <- err
	}()
	s.Await("gadgets.$NS.test/theirs", "{.metadata.deletionGracePeriodSeconds}", "0")
	s.Present("deployment/web", "crd/gadgets.$NS.test")
	s.Patch("gadgets.$NS.test/theirs", types.MergePatchType, "{metadata: {finalizers: null}}")
	Must(t, <-done)
	s.AwaitAbsent("crd/gadgets.$NS.test")
}

func TestLocalConfigStaysLocal(t *testing.T) {
	s := begin(t)
	const local = "config.kubernetes.io/local-config: "
	s.Apply(Join(annotated(stays, local+"'false'"), annotated(ConfigMap("setters", ""), local+"'true'"), annotated(object("kpt.dev/v1", "Kptfile", "package", "info: {}"), local+"'true'")), app)
	s.Present("configmap/stays")
	s.Absent("configmap/setters")
}

func TestASchemaIsJudgedAgainAfterAWait(t *testing.T) {
	s := begin(t)
	first := func(tag string) string { return annotated(web(tag, ""), "davit-k8s.github.io/step: '-1'") }
	s.Apply(Join(first("v1"), gadgets("a: {type: integer}, b: {type: integer}")), app, atOnce)
	s.Create(Gadget("theirs", "a: 5"))
	before(s, writeOf("patch", "deployments"), func() { s.Patch("gadgets.$NS.test/theirs", types.MergePatchType, "{spec: {b: 2}}") })
	_, err := s.Try(Join(first("v2"), gadgets("a: {type: integer}")), app, atOnce)
	Mentions(t, err, "spec.b of Gadget")
	s.Expect("gadgets.$NS.test/theirs", "{.spec.b}", "2")
}

func TestAnUndoBringsBackAValueThatAnothersWriteHasDropped(t *testing.T) {
	for _, way := range []string{"undo", "abort"} {
		t.Run(way, func(t *testing.T) {
			s := begin(t)
			s.Apply(Join(gadgets("a: {type: integer}, b: {type: integer}"), Gadget("own", "a: 1, b: 2")), app)
			before(s, writeOf("create", "deployments"), func() {
				s.Await("gadgets.$NS.test/own", "{.spec.b}", "")
				s.Patch("gadgets.$NS.test/own", types.MergePatchType, "{metadata: {labels: {seen: 'yes'}}}")
			})
			_, err := s.Try(Join(gadgets("a: {type: integer}"), refused), app, applier.NoRollback(way == "abort"))
			if Mentions(t, err, "replicas"); way == "abort" {
				_, err = applier.Abort(t.Context(), s.Davit, "app", applier.Namespace(s.Namespace))
				Must(t, err)
			}
			Same(t, "it is partial", errors.Is(err, applier.ErrPartial), false)
			s.Await("gadgets.$NS.test/own", "{.spec.b} {.metadata.labels.seen}", "2 yes")
		})
	}
}

func TestDataLossIsNoLeaveToDeleteWhatIsKept(t *testing.T) {
	const mayLoseData = applier.AllowDataLoss(true)
	namespace := object("v1", "Namespace", "$NS-b", "")
	t.Run("an owned claim", func(t *testing.T) {
		s := begin(t)
		s.Apply(Join(stays, ConfigMap("owner", "")), app)
		owner := "ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: owner, uid: " + s.Field("configmap/owner", "{.metadata.uid}") + "}]"
		s.Create(WithMetadata(annotated(boundClaim(s), keep), owner))
		Same(t, "the owner", Actions(s.Apply(stays, app, mayLoseData))["owner"], applier.Kept)
	})
	t.Run("another set's parent", func(t *testing.T) {
		s := begin(t)
		s.Apply(Join(stays, namespace), app)
		s.Apply(WithMetadata(ConfigMap("theirs", ""), "namespace: $NS"), other, applier.Namespace(s.Namespace+"-b"))
		Same(t, "the namespace", Actions(s.Apply(stays, app, mayLoseData))[s.Namespace+"-b"], applier.Kept)
	})
	t.Run("what has come during the run", func(t *testing.T) {
		s := begin(t)
		s.Apply(Join(stays, namespace), app)
		before(s, writeOf("create", "deployments"), func() { s.Create(WithMetadata(annotated(ConfigMap("late", ""), keep), "namespace: $NS-b")) })
		_, err := s.Try(Join(stays, web("v1", "")), app, mayLoseData)
		Mentions(t, err, "late", "keep")
		s.Expect("namespace/$NS-b", "{.status.phase}", "Active")
	})
}
