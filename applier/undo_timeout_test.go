package applier_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/mock/gomock"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/davittest"
	"github.com/davit-k8s/davit/mocks"
	"github.com/davit-k8s/davit/resources"
)

func TestAnUndoThatHangsEndsAtItsTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		queue, refusal := applier.New(applier.InOrder(true), applier.UndoTimeout(7*time.Second)), errors.New("refused")
		queueMock := func(name string, change resources.Change, err error) {
			r := mocks.NewMockResource(gomock.NewController(t))
			r.EXPECT().ID().Return(resources.ID{Kind: "Bucket", Name: name}).AnyTimes()
			r.EXPECT().Apply(gomock.Any(), gomock.Any(), gomock.Any()).Return(change, err)
			queue.Apply(r)
		}
		hang := func(ctx context.Context, _ kubernetes.Interface) error {
			<-ctx.Done()
			return ctx.Err()
		}
		queueMock("first", resources.Change{Action: resources.Created, Undo: hang}, nil)
		queueMock("second", resources.Change{}, refusal)

		began := time.Now()
		result, err := queue.Run(t.Context(), davittest.NewFake())
		if took := time.Since(began); took != 7*time.Second || !errors.Is(err, applier.ErrPartial) || !errors.Is(err, refusal) {
			t.Errorf("got %v after %s", err, took)
		}
		if undoErr := result.Items[0].UndoErr; !errors.Is(undoErr, context.DeadlineExceeded) {
			t.Errorf("the undo ended with %v", undoErr)
		}
	})
}
