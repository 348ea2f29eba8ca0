package mocks_test

import (
	"fmt"
	"strings"
	"testing"

	"go.uber.org/mock/gomock"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/mocks"
	"github.com/davit-k8s/davit/resources"
)

var (
	agent = resources.NewDaemonSet("agent", "shop", nil)
	token = resources.New(&corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "token", Namespace: "shop"},
		StringData: map[string]string{"token": "hunter2"},
	})
)

// complaint is how a reporter ends a call that gomock refuses.
type complaint string

type reporter struct{}

func (reporter) Errorf(format string, args ...any) { panic(complaint(fmt.Sprintf(format, args...))) }
func (reporter) Fatalf(format string, args ...any) { panic(complaint(fmt.Sprintf(format, args...))) }

// complaintAbout returns what gomock says of the calls in use, or "" if it accepts them.
func complaintAbout(use func(*mocks.MockApplier)) (said string) {
	defer func() {
		if recovered := recover(); recovered != nil {
			said = string(recovered.(complaint))
		}
	}()
	use(mocks.NewMockApplier(gomock.NewController(reporter{})))
	return ""
}

func TestMatchingResources(t *testing.T) {
	type queued = []resources.Resource
	groupless := resources.ID{Kind: "DaemonSet", Namespace: "shop", Name: "agent"}
	for name, c := range map[string]struct {
		matcher gomock.Matcher
		queued  queued
		matches bool
	}{
		"one by its ID":          {mocks.HasID(agent.ID()), queued{agent}, true},
		"another one":            {mocks.HasID(agent.ID()), queued{token}, false},
		"another group":          {mocks.HasID(groupless), queued{agent}, false},
		"none where one belongs": {mocks.HasID(agent.ID()), nil, false},
		"a list in order":        {mocks.HasIDs(agent.ID(), token.ID()), queued{agent, token}, true},
		"a list out of order":    {mocks.HasIDs(agent.ID(), token.ID()), queued{token, agent}, true},
		"a list of one":          {mocks.HasIDs(agent.ID()), queued{agent}, true},
		"an empty list":          {mocks.HasIDs(), nil, true},
		"one too many":           {mocks.HasIDs(agent.ID()), queued{agent, token}, false},
		"one too few":            {mocks.HasIDs(agent.ID(), token.ID()), queued{agent}, false},
		"a repeat":               {mocks.HasIDs(agent.ID(), token.ID()), queued{agent, token, agent}, false},
	} {
		t.Run(name, func(t *testing.T) {
			said := complaintAbout(func(a *mocks.MockApplier) {
				a.EXPECT().Apply(c.matcher)
				a.Apply(c.queued...)
			})
			if (said == "") != c.matches {
				t.Errorf("want a match: %t; gomock said %q", c.matches, said)
			}
		})
	}
}

func TestMatchingOptions(t *testing.T) {
	type given = []applier.Option
	set, wait := applier.Set("shop"), applier.Wait(true)
	callback := applier.OnProgress(func(applier.Item) {})
	for name, c := range map[string]struct {
		matcher gomock.Matcher
		given   given
		matches bool
	}{
		"alone":                  {mocks.HasOptions(wait), given{wait}, true},
		"among others":           {mocks.HasOptions(wait), given{set, callback, wait}, true},
		"several out of order":   {mocks.HasOptions[applier.Option](wait, set), given{set, wait}, true},
		"one of several missing": {mocks.HasOptions[applier.Option](wait, set), given{wait}, false},
		"another value":          {mocks.HasOptions(wait), given{applier.Wait(false)}, false},
		"another type, as true":  {mocks.HasOptions(wait), given{applier.DryRun(true)}, false},
		"no options":             {mocks.HasOptions(wait), nil, false},
		"a callback never does":  {mocks.HasOptions(callback), given{callback}, false},
	} {
		t.Run(name, func(t *testing.T) {
			said := complaintAbout(func(a *mocks.MockApplier) {
				a.EXPECT().Run(gomock.Any(), gomock.Any(), c.matcher)
				_, _ = a.Run(t.Context(), nil, c.given...)
			})
			if (said == "") != c.matches {
				t.Errorf("want a match: %t; gomock said %q", c.matches, said)
			}
		})
	}
}

func TestAMismatchNamesBothSides(t *testing.T) {
	said := complaintAbout(func(a *mocks.MockApplier) {
		a.EXPECT().Apply(mocks.HasIDs(agent.ID()))
		a.Apply(agent, token)
	}) + complaintAbout(func(a *mocks.MockApplier) {
		a.EXPECT().Run(gomock.Any(), gomock.Any(), mocks.HasOptions(applier.Wait(true)))
		_, _ = a.Run(t.Context(), nil, applier.DryRun(true))
	})
	for _, want := range []string{
		"Got: [DaemonSet.apps shop/agent, Secret shop/token]", "Want: is, in any order, [DaemonSet.apps shop/agent]",
		"Got: [applier.DryRun(true)]", "Want: has the options [applier.Wait(true)]",
	} {
		if !strings.Contains(said, want) {
			t.Errorf("gomock did not say %q in:\n%s", want, said)
		}
	}
	if strings.Contains(said, "hunter2") {
		t.Errorf("gomock printed a Secret's value:\n%s", said)
	}
}
