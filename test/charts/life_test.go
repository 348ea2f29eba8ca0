package charts_test

import (
	"errors"
	"os"
	"strings"
	"testing"

	. "github.com/davit-k8s/davit/test/story"
)

const takeOver = "davit apply --set shop --chart ./chart --take-over helm"

// life has each step of a release for both tools. docs/other-tools.md opens with davit's lines.
var life = []struct {
	name, helm, davit string
	code              int
}{
	{"install", "helm install shop ./chart --set limit=1000000", "davit apply --set shop --chart ./chart -- --set limit=1000000", 0},
	{"upgrade", "helm upgrade shop ./chart -f values.yaml", "davit apply --set shop --chart ./chart -- -f values.yaml", 0},
	{"rerun", "helm upgrade shop ./chart", "davit apply --set shop --chart ./chart", 0},
	{"failed upgrade", "helm upgrade shop ./chart -f values.yaml --set migration=crash", "davit apply --set shop --chart ./chart -- -f values.yaml --set migration=crash", 1},
	{"rollback", "helm rollback shop 1", "davit rollback --set shop --to 1", 0},
	{"uninstall", "helm uninstall shop", "davit delete --set shop", 0},
	{"reinstall", "helm install shop ./chart", "davit apply --set shop --chart ./chart", 0},
}

const values = "level: debug\ncache: true\n"

func TestAChartLivesAsItDoesUnderHelm(t *testing.T) {
	helm, davit := begin(t), newSite(t)
	helm.write("values.yaml", values)
	davit.write("values.yaml", values)
	var password string
	for _, step := range life {
		want := helm.hooksDuring(func() { helm.run(step.code, step.helm) })
		if step.name == "rerun" {
			want = nil
		}
		Same(t, "the hooks of the "+step.name, davit.hooksDuring(func() { davit.run(step.code, step.davit) }), want)
		Same(t, "the objects after the "+step.name, davit.objects(), helm.objects())
		switch step.name {
		case "install", "reinstall":
			password = davit.password()
			davit.Expect("gadgets.$NS.test/own", "{.metadata.labels.served}", "true")
			Same(t, "the hooks of an install", want, []string{"migrate", "prepare", "seed", "announce"})
		case "rerun":
			Same(t, "the writes of the rerun", len(davit.Via.Requests().Where(IsRealWrite)), 0)
			fallthrough
		case "upgrade", "failed upgrade", "rollback":
			Same(t, "the password after the "+step.name, davit.password(), password)
		}
	}
}

func TestATakeOverMidwayIsAnUpgrade(t *testing.T) {
	helm, davit := begin(t), newSite(t)
	for _, s := range []site{helm, davit} {
		s.write("values.yaml", values)
		s.run(0, "helm install shop ./chart")
		s.run(0, "helm upgrade shop ./chart -f values.yaml")
	}
	password := davit.password()
	davit.run(1, takeOver+" -- --set migration=crash")
	davit.run(0, "helm status shop")

	want := helm.hooksDuring(func() { helm.run(0, "helm upgrade shop ./chart") })
	Same(t, "the hooks", davit.hooksDuring(func() { davit.run(0, takeOver) }), want)
	davit.run(1, "helm uninstall shop", "not found")
	Same(t, "the objects", davit.objects(), helm.objects())
	Same(t, "the password", davit.password(), password)
	davit.Present("secret/davit-retired.sh.helm.release.v1.shop.v1", "secret/davit-retired.sh.helm.release.v1.shop.v2")
	davit.Quietly(func() { Same(t, "it warns", strings.Contains(davit.run(0, takeOver), "warning"), false) })

	want = helm.hooksDuring(func() { helm.run(0, "helm uninstall shop") })
	Same(t, "the hooks of the uninstall", davit.hooksDuring(func() { davit.run(0, "davit delete --set shop", "bootstrap kept") }), want)
	Same(t, "the objects that stay", davit.objects(), helm.objects())
}

func TestTheManualOpensWithTheseCommands(t *testing.T) {
	page, err := os.ReadFile("../../docs/other-tools.md")
	Must(t, err)
	opening := strings.Split(string(page), "```")[1]
	for _, step := range life[1:] {
		if step.code == 0 {
			Mentions(t, errors.New(opening), step.davit)
		}
	}
	Mentions(t, errors.New(opening), takeOver)
}
