package rollout_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/rollout"
)

func TestResizeObeysTheRunThatItIsPartOf(t *testing.T) {
	errLost := errors.New("the Lease is lost")
	for name, c := range map[string]struct {
		outer run.Run
		want  error
	}{
		"a dry run":    {outer: run.Run{DryRun: true}},
		"a lost Lease": {run.Run{Gate: func(context.Context, meta.Ref) error { return errLost }}, errLost},
	} {
		synctest.Test(t, func(t *testing.T) {
			client := resizable(newFleet(1))
			got, err := rollout.Resize(run.With(t.Context(), c.outer), client, agentID, moreCPU)
			if !errors.Is(err, c.want) || len(got) != 1 || got[0].Fit != rollout.Differs {
				t.Errorf("%s: got %+v, %v", name, got, err)
			}
			for _, action := range client.Actions() {
				if action.GetVerb() == "patch" {
					t.Errorf("%s: a pod was patched", name)
				}
			}
		})
	}
}
