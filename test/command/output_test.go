package command_test

import (
	"encoding/base64"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/test/harness"
	"github.com/davit-k8s/davit/test/proxy"
	. "github.com/davit-k8s/davit/test/story"
)

var update = flag.Bool("update", false, "rewrite the golden files")

// The JSON output is a promise: a field may be added, and none may go or change its meaning.
func TestOutputIsGolden(t *testing.T) {
	t.Parallel()
	s := New(t)
	first := file(t, s, ConfigMap("settings", "level: info, port: '80'"), ConfigMap("legacy", ""), Workload("DaemonSet", "agent", "", ""))
	second := file(t, s, ConfigMap("settings", "level: debug, port: '80'"), Workload("DaemonSet", "agent", "", ""), Service("web", "clusterIP: None"))
	broken := file(t, s, ConfigMap("settings", "level: warn"), Workload("Deployment", "web", "replicas: -1", ""))
	var transcript strings.Builder
	run := func(code int, line string) {
		args := strings.Fields(strings.NewReplacer("FIRST", first, "SECOND", second, "BROKEN", broken).Replace(line))
		r := davit(t, s, code, args...)
		fmt.Fprintf(&transcript, "$ davit %s\n%s", line, r.Stdout)
		if !strings.Contains(line, "--wait") {
			transcript.WriteString(r.Stderr)
		}
	}
	run(0, "apply -f FIRST --set app --wait -o json")
	run(0, "diff -f FIRST --set app")
	run(1, "diff -f SECOND --set app")
	run(1, "diff -f SECOND --set app -o json")
	run(2, "diff -f BROKEN -o json")
	run(0, "apply -f SECOND --set app --dry-run")
	run(0, "apply -f SECOND --set app")
	run(1, "apply -f BROKEN")
	run(1, "apply -f BROKEN -o json")
	run(0, "status --set app")
	run(1, "status daemonsets.apps/agent cm/legacy -o json")
	s.Create("{apiVersion: v1, kind: Event, metadata: {name: e}, type: Warning, reason: Odd, message: \"a \\e[31mred\\e[0m\\nword\", count: 2, " +
		"firstTimestamp: '2026-01-01T00:00:00Z', lastTimestamp: '2026-01-01T00:01:00Z', " +
		"involvedObject: {apiVersion: v1, kind: ConfigMap, namespace: $NS, name: settings, uid: " + s.Field("configmap/settings", "{.metadata.uid}") + "}}")
	run(0, "events configmap settings")
	run(0, "events cm/settings -o json")
	run(0, "delete svc/web cm/legacy")
	run(0, "delete --set app -o json")

	got := strings.NewReplacer(s.Namespace, "shop", broken, "BROKEN").Replace(transcript.String())
	got = regexp.MustCompile(`"since": ".*?"`).ReplaceAllString(got, `"since": "TIME"`)
	const golden = "testdata/transcript.golden"
	if *update {
		Must(t, os.WriteFile(golden, []byte(got), 0o600))
	}
	want, err := os.ReadFile(golden)
	Must(t, err)
	Same(t, "transcript", got, string(want))
}

func TestSecretValuesShowNowhere(t *testing.T) {
	t.Parallel()
	const marker = "MARKER-7f3a91c2-hunter2"
	s := New(t)
	secret := func(more, value string) string {
		return "{apiVersion: v1, kind: Secret, metadata: {name: s}, " + more + "stringData: {key: '" + marker + value + "'}}"
	}
	var seen strings.Builder
	run := func(code int, args ...string) {
		for _, format := range [][]string{{"-o", "json"}, {"-v"}} {
			if r := harness.Davit(t, s.Via.Kubeconfig, append(args, format...)...); r.Code != code {
				t.Errorf("want exit code %d:\n%s", code, r)
			} else {
				seen.WriteString(r.Stdout + r.Stderr)
			}
		}
	}
	harness.Kubectl(t, s.Kubeconfig, "apply", "-f", file(t, s, "", secret("", "1"))).MustSucceed(t)
	run(1, "diff", "-f", file(t, s, secret("", "2")))
	run(0, "apply", "-f", file(t, s, secret("", "2")))
	run(1, "apply", "-f", file(t, s, secret("tpye: x, ", "3")))
	run(1, "apply", "-f", file(t, s, secret("type: a.test/other, ", "3")))
	run(1, "apply", "-f", file(t, s, secret("data: {other: '"+marker+"'}, ", "3")))
	run(1, "apply", "-f", file(t, s, secret("", "3"), secret("", "4")))
	run(1, "apply", "-f", file(t, s, secret("", "3")+"]"))
	run(1, "apply", "-f", file(t, s, secret("", "3"), Workload("Deployment", "web", "replicas: -1", "")))
	run(1, "diff", "-f", file(t, s, strings.Replace(secret("", "3"), "name: s", "name: new", 1)))
	run(0, "status", "secret/s")
	run(0, "delete", "secret/s", "--dry-run")

	library := func(document string) {
		declared := s.Read(document)
		queue := applier.New(applier.WithLogger(slog.New(slog.NewTextHandler(&seen, &slog.HandlerOptions{Level: slog.LevelDebug}))))
		queue.Apply(declared...)
		result, err := s.Run(queue)
		change := result.Items[0].Change
		fmt.Fprintf(&seen, "%+v %+v %v %v %s %v", result, err, change.Before, change.After, change.Diff(), declared)
		if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
			fmt.Fprintf(&seen, "%+v", status.ErrStatus.String())
		}
	}
	library(secret("", "5"))
	library(secret("tpye: x, ", "6"))
	s.Via.SetHook(proxy.Every(IsRealWrite, func(r proxy.Request) proxy.Action {
		return proxy.Answer(apierrors.NewBadRequest("admission webhook denied " + marker + "7 in " + string(r.Body)).Status())
	}))
	library(secret("", "7"))
	for key, value := range s.Get("secret/s").GetAnnotations() {
		if !strings.HasPrefix(key, "kubectl.") { // which kubectl wrote, and davit leaves alone
			seen.WriteString(value)
		}
	}

	for _, form := range []string{marker, base64.StdEncoding.EncodeToString([]byte(marker[:21]))} {
		if i := strings.Index(seen.String(), form); i >= 0 {
			t.Errorf("%s shows in:\n%s", form, seen.String()[max(i-400, 0):i+len(form)])
		}
	}
	if !strings.Contains(seen.String(), "+  key: '*** (after)'") || !strings.Contains(seen.String(), "webhook denied ***") {
		t.Errorf("no masked value in:\n%s", &seen)
	}
}
