package charts_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/davit-k8s/davit/test/proxy"
	. "github.com/davit-k8s/davit/test/story"
)

const apply = "davit apply --set shop --chart ./chart"

func TestAFailureOfHelmsWritesNothing(t *testing.T) {
	s := begin(t)
	s.write("chart/templates/broken.yaml", `{{ required "a name is needed" .Values.name }}`)
	s.refuses("", apply, "helm template has failed", "a name is needed")
	s.refuses("", apply+" -- --no-such-flag", "helm template has failed", "no-such-flag")
	s.run(2, apply+" -- -nother", "-n cannot be given")
	s.run(2, "davit apply --chart ./chart", "--chart needs --set")
}

func TestADiffOfAFirstInstallNeedsNoCRD(t *testing.T) {
	s := begin(t)
	s.run(1, "davit diff --set shop --chart ./chart", "+kind: Gadget", "+kind: CustomResourceDefinition")
	Same(t, "the writes", len(s.Via.Requests().Where(IsRealWrite)), 0)
}

func TestValuesAreKeptAsUnderHelm(t *testing.T) {
	s := begin(t)
	for _, step := range []struct{ stdin, args, want string }{
		{"limit: 5", "-f - --set level=$(id);x", "$(id);x 5"},
		{"", "", "$(id);x 5"},
		{"", "--reuse-values --set=level=warn", "warn 5"},
		{"", "--set level=debug", "debug 1"},
		{"", "--reset-values", "info 1"},
		{"", "", "info 1"},
	} {
		s.runWith(step.stdin, 0, apply+" -- "+step.args)
		s.Expect("configmap/settings", "{.data.level} {.data.limit}", step.want)
	}
}

func TestTheCRDsOfAChartAreUpgradedAndNeverDeleted(t *testing.T) {
	s := begin(t)
	s.run(0, apply)
	crd, err := os.ReadFile("testdata/shop/crds/gadgets.yaml")
	Must(t, err)
	s.write("chart/crds/gadgets.yaml", strings.Replace(string(crd), "plural: gadgets", "plural: gadgets, shortNames: [$NS]", 1))
	s.Via.Reset()
	s.run(0, apply)
	isEither := func(r proxy.Request) bool {
		return IsRealWrite(r) && (r.Resource == "jobs" || r.Resource == "customresourcedefinitions")
	}
	Same(t, "what is written first", s.Via.Requests().Where(isEither)[0].Resource, "customresourcedefinitions")

	Must(t, os.RemoveAll(filepath.Join(s.dir, "chart", "crds")))
	s.run(0, apply)
	s.run(0, "davit delete --set shop")
	s.Expect("crd/gadgets.$NS.test", "{.spec.names.shortNames[0]}{.metadata.deletionTimestamp}", s.Namespace)
}

func TestAPolicyAnnotatesWhatItMatches(t *testing.T) {
	s := begin(t)
	s.refuses("", apply+" --policy Secret/pasword:keep=true", "matches no object")
	s.run(2, apply+" --policy Secret:kept=true", "is not one of")
	line := apply + " --policy secrets/pass*:update=never --policy deploy:keep=true -- --set random=true"
	s.run(0, line)
	password := s.password()
	s.run(0, line)
	Same(t, "the password", s.password(), password)
	s.run(0, "davit delete --set shop", "web kept")
}

func TestAChartThatRendersDifferentlyMatchesNothing(t *testing.T) {
	s := begin(t)
	s.run(0, apply)
	s.run(2, "davit diff --set shop --chart ./chart --save-plan plan.json -- --set random=true", "renders differently each time")
	s.run(1, "davit diff --set shop --chart ./chart --save-plan plan.json -- --set level=warn")
	s.run(0, apply+" --plan plan.json -- --set level=warn")

	line := apply + " --no-block -- --set random=true --set migration=endless"
	s.run(4, line, "davit resume --set shop")
	s.refuses("", line, "renders differently each time", "davit resume --set shop")
}

func TestATakeOverFromFilesLosesNothing(t *testing.T) {
	s := begin(t)
	s.run(0, "helm install shop ./chart")
	const fromFiles = "davit apply --set shop --take-over helm -f -"
	s.refuses(s.run(0, "helm template shop ./chart"), fromFiles, "password", "would change or drop", "--chart")

	elsewhere := s.NewNamespace()
	s.refuses(s.run(0, "helm template shop ./chart -n "+elsewhere), fromFiles, "would move it", "--chart with -n "+s.Namespace)
	s.run(0, "helm status shop")
	s.runWith(s.run(0, "helm template shop ./chart"), 0, fromFiles+" --allow-data-loss")
}

func TestATakeOverInAnotherNamespaceIsRefused(t *testing.T) {
	s := begin(t)
	s.run(0, "helm install $NS ./chart")
	s.refuses("", "davit apply --set $NS --chart ./chart --take-over helm -n "+s.NewNamespace(), "would move it", "-n "+s.Namespace)
}

func TestADisownedChartComesBackAsAnUpgrade(t *testing.T) {
	s := begin(t)
	s.write("chart/templates/mode.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: mode}, data: {upgrade: '{{ .Release.IsUpgrade }}'}}")
	s.run(0, apply)
	s.run(0, "davit disown --set shop")
	Same(t, "the hooks", s.hooksDuring(func() { s.run(0, apply) }), []string{"migrate", "announce"})
	s.Expect("configmap/mode", "{.data.upgrade}", "true")
}

func TestAnEmptyPipeGetsNoHintToPrune(t *testing.T) {
	s := begin(t)
	Same(t, "it hints", strings.Contains(s.run(1, "davit apply --set shop -f -", "no objects"), "--allow-empty"), false)
}

func TestATakeOverKeepsTheValuesThatAreDeployed(t *testing.T) {
	s := begin(t)
	s.run(0, "helm install shop ./chart --set level=good")
	s.run(1, "helm upgrade shop ./chart --set level=failed --set migration=crash")
	for range 2 {
		s.run(0, takeOver+" -- --set limit=2")
		s.Expect("configmap/settings", "{.data.level} {.data.limit}", "good 2")
	}
	s.run(0, "davit disown --set shop --to helm")
	s.run(0, "helm upgrade --install shop ./chart --take-ownership --no-hooks --set level=newer")
	s.run(0, takeOver)
	s.Expect("configmap/settings", "{.data.level}", "newer")
}

func TestAChartDoesNotGuessTheValuesOfASetFromFiles(t *testing.T) {
	s := begin(t)
	s.run(0, "helm install other ./chart --set level=good")
	s.refuses("", takeOver+" -- --set random=true", "password", "the release that has the set's name")

	s.runWith(s.run(0, "helm get manifest other"), 0, "davit apply --set other --take-over helm -f -")
	s.run(0, "davit apply --set other --chart ./chart")
	s.Expect("configmap/settings", "{.data.level}", "good")

	s.runWith(ConfigMap("plain", ""), 0, "davit apply --set plain -f -")
	s.refuses("", "davit apply --set plain --chart ./chart", "no values to reuse")
}

func TestPoliciesAreReusedAndValuesFollowAForwardOnlyObject(t *testing.T) {
	s := begin(t)
	s.run(0, apply+" --policy cm/settings:forward-only=true --policy deploy:keep=true -- --set level=old")
	s.run(0, apply+" -- --set level=new --set cache=true")
	s.run(0, "davit rollback --set shop")
	s.run(0, apply)
	s.Expect("configmap/settings", "{.data.level}", "new")
	s.run(2, apply+" -- --no-hooks", "--helm-hooks=false")
	s.run(0, "davit delete --set shop --dry-run", "web kept")
	s.run(0, apply+" --policy none")
	s.run(0, "davit delete --set shop --dry-run", "web deleted")
}
