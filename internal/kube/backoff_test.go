package kube_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/kube/kubetest"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/tree"
)

var settings = meta.MustBuiltin("", "ConfigMap").Ref("ns", "settings")

func TestHowLongEachFaultIsRetried(t *testing.T) {
	for name, c := range map[string]struct {
		fault       error
		least, most time.Duration
	}{
		"a refusal":                         {kubetest.Refusal(403, "forbidden"), 0, 0},
		"a denial that is worded as a 500":  {kubetest.Refusal(500, `admission webhook "a" denied the request`), 0, 0},
		"a server error":                    {kubetest.Refusal(500, "etcdserver: leader changed"), 2 * time.Second, 6 * time.Second},
		"a webhook that is not up":          {kubetest.Refusal(500, `failed calling webhook "a"`), 19 * time.Second, 40 * time.Second},
		"a server that has never been seen": {io.ErrUnexpectedEOF, 300 * time.Millisecond, time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				api := kubetest.Server(func(*http.Request, tree.Object) (tree.Object, error) { return nil, c.fault }).API(t)
				start := time.Now()
				_, err := api.Get(t.Context(), settings)
				if took := time.Since(start); err == nil || took < c.least || took > c.most {
					t.Errorf("got %v after %s", err, took)
				}
			})
		})
	}
}

func TestOnlyAServerThatHasAnsweredIsGivenTimeToStart(t *testing.T) {
	for answers, wantTries := range []int{1, 5} {
		synctest.Test(t, func(t *testing.T) {
			tries := 0
			api := kubetest.Server(func(*http.Request, tree.Object) (tree.Object, error) {
				if tries++; tries <= answers {
					return nil, kubetest.Refusal(403, "forbidden")
				}
				return nil, fmt.Errorf("net/http: TLS handshake timeout: %w", context.DeadlineExceeded)
			}).API(t)
			for range answers + 1 {
				_, _ = api.Get(t.Context(), settings)
			}
			if tries != wantTries {
				t.Errorf("after %d answers, there were %d tries in all", answers, tries)
			}
		})
	}
}

func TestGivingUpEndsTheRetries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		giveUp, tries := make(chan struct{}), 0
		api := kubetest.Server(func(*http.Request, tree.Object) (tree.Object, error) {
			if tries++; tries == 2 {
				close(giveUp)
			}
			return nil, kubetest.Refusal(503, "unavailable")
		}).API(t)
		if _, err := api.Until(giveUp).Get(t.Context(), settings); kube.StatusOf(err).Code != 503 || tries != 2 {
			t.Errorf("got %v after %d tries", err, tries)
		}
	})
}

func TestAWriteUnderWayOutlastsItsContextForAMoment(t *testing.T) {
	for takes, isCutOff := range map[time.Duration]bool{kube.CancelGrace - time.Second: false, kube.CancelGrace + time.Second: true} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			api := kube.New(nil, kube.Options{})
			write := func(ctx context.Context) error {
				cancel()
				select {
				case <-time.After(takes):
					return nil
				case <-ctx.Done():
					return ctx.Err()
				}
			}
			if err := api.Uninterrupted(ctx, write); (err != nil) != isCutOff || isCutOff && !kube.MayHaveLanded(err) {
				t.Errorf("a write of %s: %v", takes, err)
			}
			if err := api.Uninterrupted(ctx, write); !errors.Is(err, context.Canceled) || kube.MayHaveLanded(err) {
				t.Errorf("a write that never began: %v", err)
			}
		})
	}
}
