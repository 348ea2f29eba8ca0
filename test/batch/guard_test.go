package batch_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/test/harness"
	. "github.com/davit-k8s/davit/test/story"
)

const clusterRole = "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS}}"

func holdsData(t *testing.T, err error, words ...string) {
	t.Helper()
	if Mentions(t, err, words...); !errors.Is(err, resources.ErrHoldsData) {
		t.Errorf("not ErrHoldsData: %v", err)
	}
}

func TestTheOwnerOfAnythingThatHoldsDataIsGuarded(t *testing.T) {
	t.Parallel()
	for kind, holder := range map[string]string{"Namespace": ownNamespace, "PersistentVolume": dataVolume, "CustomResourceDefinition": CRD(AnySpec)} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s := New(t)
			s.Apply(Join(ConfigMap("stays", ""), clusterRole), app)
			s.Create(WithMetadata(strings.Replace(clusterRole, "$NS", "$NS-middle", 1), ownedBy(s, "clusterrole/$NS")))
			s.Create(WithMetadata(holder, ownedBy(s, "clusterrole/$NS-middle")))
			switch kind {
			case "Namespace":
				s.Create(WithMetadata(secret("theirs", "x"), inOwn))
			case "CustomResourceDefinition":
				s.Await("crd/gadgets.$NS.test", `{.status.conditions[?(@.type=="Established")].status}`, "True")
				s.Apply(Gadget("theirs", ""))
			}
			s.Quietly(func() {
				_, err := s.Try(ConfigMap("stays", ""), app)
				holdsData(t, err, "pruning it would destroy "+kind)
			})
		})
	}
}

func TestDeletingASetLooksIntoTheNamespaceThatAMemberOwns(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(clusterRole, app)
	s.Create(WithMetadata(ownNamespace, ownedBy(s, "clusterrole/$NS")))
	s.Create(WithMetadata(secret("theirs", "x"), inOwn))
	_, err := s.Run(applier.New(), app, applier.DeleteSet(true))
	holdsData(t, err, "Namespace "+s.Namespace+"-own")
	s.Remove("secret/$NS-own/theirs")
	_, err = s.Run(applier.New(), app, applier.DeleteSet(true))
	Must(t, err)
}

func TestTheGuardSaysWhatItMayNotList(t *testing.T) {
	t.Parallel()
	admin := New(t)
	s := admin.As(admin.User(harness.Rights{
		Namespace: []rbacv1.PolicyRule{harness.Rule("*", "*", "*")},
		Cluster:   []rbacv1.PolicyRule{harness.Rule(rbacv1.GroupName, "clusterroles", "*")},
	}))
	s.Apply(Join(ConfigMap("stays", ""), clusterRole), app)
	result, err := s.Try(ConfigMap("stays", ""), app)
	Must(t, err)
	Same(t, "action", result.Items[1].Action, resources.Deleted)
	Mentions(t, errors.New(fmt.Sprint(result.Items[1].Change.Warnings)), "namespaces may not be listed")
}

func serve(t *testing.T, s *Story, served bool) {
	t.Helper()
	s.Patch("customresourcedefinition/gadgets.$NS.test", types.JSONPatchType,
		fmt.Sprintf("[{op: replace, path: /spec/versions/0/served, value: %t}, {op: replace, path: /spec/versions/1/served, value: %[1]t}]", served))
	for _, version := range []string{"v1", "v2"} {
		harness.Eventually(t, "discovery follows", func() error {
			if _, err := s.Client.Discovery().ServerResourcesForGroupVersion(s.Namespace + ".test/" + version); (err == nil) != served {
				return fmt.Errorf("it answers %v", err) //nolint:errorlint // err may be nil
			}
			return nil
		})
	}
}

func TestACRDThatServesNoVersionIsNotEmpty(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(CRD(AnySpec), applier.Set("definitions"))
	s.Apply(Join(ConfigMap("stays", ""), Gadget("mine", "")), app)
	serve(t, s, false)

	s.Quietly(func() {
		_, err := s.Run(applier.New(), applier.Set("definitions"), applier.DeleteSet(true))
		holdsData(t, err, "serves no version")
		_, err = s.Run(applier.New(), app, applier.DeleteSet(true))
		holdsData(t, err, "serves no version")
		_, err = s.Read(Gadget("mine", ""))[0].Delete(t.Context(), s.Davit, resources.Namespace(s.Namespace))
		Mentions(t, err, "serves no version")
	})
	result := s.Apply(ConfigMap("stays", "a: new"), app)
	Mentions(t, errors.New(fmt.Sprint(result.Warnings)), "serves no version")

	serve(t, s, true)
	Same(t, "once it is served again", Actions(s.Apply(ConfigMap("stays", "a: new"), app))["mine"], resources.Deleted)
}

// counting is an Applier that keeps another in a field of its own, and hands it one delete at a time.
type counting struct {
	applier.Applier
	deletes int
}

func (c *counting) Delete(rs ...resources.Resource) {
	for _, r := range rs {
		c.deletes++
		c.Applier.Delete(r.Clone())
	}
}

func TestSyncGuardsDataThroughAWrapper(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(Join(dataVolume, dataClaim))
	s.Await("persistentvolumeclaim/data", "{.status.phase}", "Bound")
	wrapper := &counting{Applier: applier.New()}
	applier.Sync(wrapper, s.Read(dataClaim), nil)
	_, err := s.Run(wrapper)
	holdsData(t, err, "pruning")
	Same(t, "deletes", wrapper.deletes, 1)
	s.Present("persistentvolumeclaim/data")
}

func TestARunPlansAnewAfterWaitingForTheLease(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Create("{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: davit-set-app}, spec: {holderIdentity: other, leaseDurationSeconds: 100000}}")
	var order []string
	result, err := s.Try(Join(blockingWebhookFor("nothing"), Gadget("one", "")), app, applier.OnProgress(func(i applier.Item) {
		if i.Action != applier.Waiting {
			order = append(order, i.ID.Kind)
			return
		}
		if _, err := s.As(s.Access).Try(CRD(AnySpec)); err != nil {
			t.Error(err)
		}
		s.Remove("lease/davit-set-app")
	}))
	Must(t, err)
	Same(t, "order", order, []string{"Gadget", "ValidatingWebhookConfiguration"})
	Same(t, "warnings", result.Items[1].Change.Warnings, nil)
	s.Expect("gadgets.$NS.test/one", `{.metadata.annotations.davit-k8s\.github\.io/set}`, s.Namespace+"/app")
}

// blockingWebhookFor is blockingWebhook for one resource.
func blockingWebhookFor(resource string) string {
	return strings.Replace(blockingWebhook, "resources: ['*']", "resources: ["+resource+"]", 1)
}
