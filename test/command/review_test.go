package command_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/test/harness"
	"github.com/davit-k8s/davit/test/story"
)

func TestRevisionsCanBeCompletedAndCompared(t *testing.T) {
	t.Parallel()
	s := story.New(t)
	for _, value := range []string{"one", "two"} {
		s.Apply(story.ConfigMap("settings", "k: "+value), applier.Set("shop"), applier.History(5))
	}
	prints := func(code int, want string, args ...string) {
		t.Helper()
		result := harness.Davit(t, s.Via.Kubeconfig, args...)
		story.Same(t, "the exit code", result.Code, code)
		story.Mentions(t, errors.New(result.Stdout), want)
	}
	prints(1, "-  k: two\n+  k: one\n", "diff", "--set", "shop", "--to", "1")
	prints(0, "shop\n", "__complete", "history", "--set", "")
	prints(0, "1\n2\n", "__complete", "rollback", "--set", "shop", "--to", "")
	prints(0, s.Namespace+"\n", "__complete", "list", "-n", "")
	prints(0, "1\n2\n", "__complete", "history", "--set", "shop", "--show", "")
	prints(0, "configmap/\n", "__complete", "delete", "conf")
	prints(0, "cm/settings\n:4", "__complete", "status", "cm/se")
	prints(0, "settings\n:4", "__complete", "events", "cm", "se")
	prints(0, "daemonset/\nstatefulset/\n:6", "__complete", "rollout", "undo", "")
	s.Expect("configmap/settings", "{.data.k}", "two")
}

func TestARevisionIsShownWithoutItsSecrets(t *testing.T) {
	t.Parallel()
	s := story.New(t)
	const password, digest = "hunter2-hunter2", "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08"
	secret := "{apiVersion: v1, kind: Secret, metadata: {name: s, annotations: {copy: " + password + ", sum: " + digest + "}}, stringData: {key: " + password + "}}"
	web := strings.Replace(story.Workload("Deployment", "web", "replicas: 0", ""), "template: {metadata: {", "template: {metadata: {annotations: {checksum/secret: "+digest+"}, ", 1)
	for _, value := range []string{"one", "two"} {
		s.Apply(story.Join(story.ConfigMap("settings", "k: "+value), secret, web), applier.Set("shop"), applier.History(5))
	}
	text, encoded := davit(t, s, 0, "history", "--set", "shop", "--show", "1"), davit(t, s, 0, "history", "--set", "shop", "--show", "1", "-o", "json")
	story.Mentions(t, errors.New(text.Stdout), "  k: one\n", "  key: '***'\n", "checksum/secret: '***'")
	story.Same(t, "the number of items", len(items(t, encoded)), 3)
	for _, hidden := range []string{password, "aHVudGVyMi1odW50ZXIy", digest} {
		story.Same(t, hidden+" shows", strings.Contains(text.Stdout+encoded.Stdout, hidden), false)
	}
	davit(t, s, 1, "apply", "--set", "shop", "-f", file(t, s, text.Stdout))
	s.Expect("secret/s", "{.data.key}", "aHVudGVyMi1odW50ZXIy")
	story.Mentions(t, errors.New(davit(t, s, 1, "history", "--set", "shop", "--show", "9").Stderr), "no revision 9")
	davit(t, s, 2, "history", "--set", "shop", "--show", "0")
}

func TestADiffFoldsASchemaUnlessAsked(t *testing.T) {
	t.Parallel()
	s := story.New(t)
	s.Apply(story.CRD("{type: object, properties: {size: {type: integer, maximum: 9}}}"))
	next := file(t, s, story.CRD("{type: object, properties: {size: {type: integer, maximum: 5}, colour: {type: string}}}"))
	story.Mentions(t, errors.New(davit(t, s, 1, "diff", "-f", next).Stdout),
		"-        v1.spec.size: maximum is 9\n+        v1.spec.colour: added, string\n+        v1.spec.size: maximum is 5\n")
	story.Mentions(t, errors.New(davit(t, s, 1, "diff", "-f", next, "--full-schemas").Stdout), " maximum: 5\n")
	story.Mentions(t, errors.New(davit(t, s, 1, "diff", "-f", next, "-o", "json").Stdout), ` maximum: 5\n`)
}

func TestADiffHidesNoWriteAndShowsNoDigest(t *testing.T) {
	t.Parallel()
	s, plan := story.New(t), filepath.Join(t.TempDir(), "plan.json")
	release := func(text, digest, hookArgument, timeout string) string {
		const pod = "template: {spec: {restartPolicy: Never, containers: [{name: app, image: 'app:v1', args: [%s]}]}}"
		return file(t, s,
			story.ConfigMap("settings", `mojibake: "it\x92s", k: "`+text+`"`),
			strings.Replace(story.Workload("Deployment", "web", "replicas: 0", ""), "template: {metadata: {", "template: {metadata: {annotations: {checksum/secret: "+digest+"}, ", 1),
			fmt.Sprintf("{apiVersion: batch/v1, kind: Job, metadata: {name: cleanup, annotations: {helm.sh/hook: pre-delete}}, spec: {"+pod+"}}", hookArgument),
			fmt.Sprintf("{apiVersion: batch/v1, kind: Job, metadata: {name: work}, spec: {suspend: true, "+pod+"}}", timeout))
	}
	one, two := strings.Repeat("a1", 32), strings.Repeat("b2", 32)
	first := release("x y", one, "backup", "short")
	davit(t, s, 0, "apply", "--set", "shop", "--history", "5", "-f", first)
	davit(t, s, 0, "diff", "--set", "shop", "-f", first)
	story.Mentions(t, errors.New(davit(t, s, 0, "history", "--set", "shop", "--show", "1").Stdout), `"it\x92s"`)
	diff := func(path string, more ...string) string {
		return davit(t, s, 1, append([]string{"diff", "--set", "shop", "-f", path}, more...)...).Stdout
	}

	story.Mentions(t, errors.New(diff(release(`x\x85y`, one, "backup", "short"))), "-  k: x y\n")
	story.Mentions(t, errors.New(diff(release("x y", one, "drop", "short"))), "The hooks differ")

	shown := diff(release("x y", two, "backup", "short"), "--save-plan", plan)
	story.Mentions(t, errors.New(shown), "-        checksum/secret: '*** (before)'\n+        checksum/secret: '*** (after)'\n")
	saved, err := os.ReadFile(plan)
	story.Must(t, err)
	for _, digest := range []string{one, two} {
		story.Same(t, "a digest shows", strings.Contains(shown+string(saved), digest), false)
	}
	davit(t, s, 1, "apply", "--set", "shop", "--plan", plan, "-f", release("x y", strings.Repeat("c3", 32), "backup", "short"))

	// The new Job gets the same defaults as the old, and loses what others have added.
	s.Edit("job/work", `{"metadata": {"labels": {"theirs": "yes"}}}`)
	shown = diff(release("x y", one, "backup", "long"), "--recreate")
	story.Mentions(t, errors.New(shown), "-        - short\n+        - long\n", "-    theirs:")
	for _, field := range []string{"backoffLimit", "imagePullPolicy", "dnsPolicy"} {
		story.Same(t, field+" is marked", regexp.MustCompile(`(?m)^[-+] *`+field).MatchString(shown), false)
	}

	s.Edit("configmap/settings", `{"metadata": {"labels": {"applyset.kubernetes.io/part-of": null}}}`)
	story.Mentions(t, errors.New(davit(t, s, 1, "diff", "--set", "shop").Stdout), "#   configured   ConfigMap")
}
