package applier_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	jujuerrors "github.com/juju/errors"
	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/status"
)

// judged is a resource of another package that can be asked for its status, and that exists.
type judged struct {
	*stranger
	report status.Report
}

func (j judged) ComputeStatus(context.Context, kubernetes.Interface, time.Time, ...resources.StatusOption) (status.Report, error) {
	j.diary.note("judge " + j.id.Kind)
	return j.report, nil
}

func (j judged) Clone() resources.Resource { return j }

func (judged) Get(context.Context, kubernetes.Interface, ...resources.GetOption) error { return nil }

func TestPoliciesOrderResourcesOfOtherPackages(t *testing.T) {
	var d diary
	active := func(kind string) judged { return judged{d.resource(kind), status.Report{Status: status.Active}} }
	job, web, secret, existing := active("Job.batch"), active("Deployment.apps"), active("Secret"), active("ConfigMap")
	policies := []applier.Option{
		applier.Policy{ID: job.ID(), Step: -1}, applier.Policy{ID: secret.ID(), After: web.ID()}, applier.Policy{ID: existing.ID(), Update: applier.UpdateNever},
	}
	if _, err := applying(secret, web, job, existing).Run(t.Context(), nil, policies...); err != nil {
		t.Fatal(err)
	}
	d.expect(t, "apply Job, judge Job, apply Deployment, judge Deployment, apply Secret")

	web.report = status.Report{Status: status.Error, Message: "broken", Causes: []status.Cause{{Class: status.ClassFailed, Status: status.Error}}}
	result, err := applying(secret, web, job, existing).Run(t.Context(), nil, policies...)
	if !errors.Is(err, resources.ErrStuck) || actions(result) != "skipped undone undone unchanged" {
		t.Errorf("got %s, %v", actions(result), err)
	}
	d.expect(t, "apply Job, judge Job, apply Deployment, judge Deployment, undo Deployment, undo Job")
}

func TestABadPolicyIsRefusedBeforeAnyWrite(t *testing.T) {
	job := func(key, value string) resources.Resource {
		return resources.New(&batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: "j", Annotations: map[string]string{"davit-k8s.github.io/" + key: value}}})
	}
	id := job("step", "0").ID()
	for want, c := range map[string]struct {
		job    resources.Resource
		policy applier.Option
	}{
		"Job j: metadata.annotations: the annotation davit-k8s.github.io/step": {job("step", "first"), nil},
		"only in a set":               {job("update", "once"), nil},
		"is in a cycle":               {job("after", "Job/j"), nil},
		`no kind "Jbo"`:               {job("after", "Jbo/other"), nil},
		"Secret typo, which is not":   {job("step", "0"), applier.Policy{ID: resources.ID{Kind: "Secret", Name: "typo"}, Step: 1}},
		`"sometimes" is not never`:    {job("step", "0"), applier.Policy{ID: id, Update: "sometimes"}},
		"the field suspended, which":  {job("step", "0"), applier.Policy{ID: id, Ignore: "spec.suspended"}},
		"After needs a kind and a na": {job("step", "0"), applier.Policy{ID: id, After: resources.ID{Name: "x"}}},
	} {
		client := fake.NewClientset()
		_, err := applying(configMap("fine"), c.job).Run(t.Context(), client, c.policy)
		if !errors.Is(err, jujuerrors.NotValid) || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
		for _, action := range client.Actions() {
			if action.GetVerb() != "get" && action.GetVerb() != "list" {
				t.Errorf("%s: sent %v", want, action)
			}
		}
	}
}
