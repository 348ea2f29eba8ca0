package tools_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/davit-k8s/davit/applier"
	. "github.com/davit-k8s/davit/test/story"
)

func TestAReleaseThatOnlyHasTheSetsNameIsLeftAlone(t *testing.T) {
	w := newWorld(t)
	w.helm("app", Join(ConfigMap("theirs", ""), Service("web", "clusterIP: None"))).MustSucceed(t)

	result := w.Apply(ConfigMap("web", ""), applier.Set("app"), applier.TakeOver("helm"))
	again := w.Apply(ConfigMap("web", ""), applier.Set("app"), applier.TakeOver("helm"))

	w.Present("configmap/theirs", "service/web")
	for _, warnings := range [][]string{result.Warnings, again.Warnings} {
		Mentions(t, errors.New(strings.Join(warnings, "\n")), "Helm release "+w.Namespace+"/app", "no object in common")
	}
}

func TestATakeOverThatWasCutShortStillPrunesTheRest(t *testing.T) {
	w := newWorld(t)
	w.helm("app", Join(ConfigMap("taken", ""), ConfigMap("rest", ""))).MustSucceed(t)
	opts := []applier.Option{applier.Set("app"), applier.TakeOver("helm"), applier.NoRollback(true)}
	_, err := w.Try(Join(ConfigMap("taken", ""), Refused()), opts...)
	Mentions(t, err, "spec.replicas")
	w.Expect("configmap/taken", `{.metadata.annotations.meta\.helm\.sh/release-name}`, "")
	w.Present("configmap/rest")

	w.Apply(ConfigMap("taken", ""), opts...)
	w.Absent("configmap/rest")
}
