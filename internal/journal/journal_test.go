package journal_test

import (
	"testing"
	"time"

	"github.com/davit-k8s/davit/internal/journal"
	"github.com/davit-k8s/davit/internal/kube/kubetest"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/tree"
)

var (
	secrets = meta.MustBuiltin("", "Secret")
	policy  = meta.MustBuiltin(meta.AdmissionGroup, "ValidatingAdmissionPolicy").Ref("", "p")
)

func withUID(uid string) tree.Object { return tree.Object{"metadata": tree.Object{"uid": uid}} }

func TestAUIDLeadsToTheObjectThatHasItsNameNow(t *testing.T) {
	var j journal.Journal
	owner, dependant := secrets.Ref("ns", "owner"), tree.Object{"metadata": tree.Object{"ownerReferences": []any{tree.Object{"uid": "1"}}}}
	for _, step := range []struct {
		entry journal.Entry
		want  string
	}{
		{journal.Entry{Before: withUID("1"), After: withUID("1")}, "1"},
		{journal.Entry{Before: withUID("1"), Unanswered: true}, "1"},
		{journal.Entry{Before: withUID("1")}, ""},
		{journal.Entry{After: withUID("2")}, "2"},
		{journal.Entry{Before: withUID("2")}, ""},
		{journal.Entry{After: withUID("3")}, "3"},
	} {
		step.entry.Ref = owner
		j.Add(step.entry)
		if got := j.Successor("1"); got != step.want || j.Outdates(secrets.Ref("ns", "other"), dependant) != (got != "1") {
			t.Errorf("after %+v: got %q", step.entry, got)
		}
	}
}

func TestWhichRefusalsARunsOwnWritesExplain(t *testing.T) {
	overQuota, denied := kubetest.Refusal(403, "exceeded quota: q"), kubetest.Refusal(422, "ValidatingAdmissionPolicy 'p' denied request")
	deleted := func(ref meta.Ref) journal.Entry { return journal.Entry{Ref: ref, Before: withUID("1")} }
	for name, c := range map[string]struct {
		entry   journal.Entry
		refusal error
		after   time.Duration
		want    bool
	}{
		"a delete frees quota":           {deleted(secrets.Ref("ns", "old")), overQuota, time.Second, true},
		"but not for ever":               {deleted(secrets.Ref("ns", "old")), overQuota, time.Minute, false},
		"nor in another namespace":       {deleted(secrets.Ref("far", "old")), overQuota, time.Second, false},
		"a create frees none":            {journal.Entry{Ref: secrets.Ref("ns", "old"), After: withUID("1")}, overQuota, time.Second, false},
		"a deleted policy lingers":       {deleted(policy), denied, time.Second, true},
		"a new policy means what it did": {journal.Entry{Ref: policy, After: withUID("1")}, denied, time.Second, false},
		"a policy frees no quota":        {deleted(policy), overQuota, time.Second, false},
	} {
		var j journal.Journal
		j.Add(c.entry)
		if got := j.Explains(secrets.Ref("ns", "new"), c.refusal, c.entry.At.Add(c.after)); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
