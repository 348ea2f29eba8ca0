package batch_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/test/proxy"
	. "github.com/davit-k8s/davit/test/story"
)

// piece is one object of a random release.
type piece struct {
	object  string // such as "secret/s1"
	version int
	owner   string // an object that comes earlier in the catalogue, or ""
}

// catalogue lists the objects that a release can have. An object's owner comes before it.
var catalogue = []string{
	"deployment/d1", "configmap/fixed", "configmap/c1", "serviceaccount/robot", "secret/fixed", "secret/s1", "configmap/c2", "secret/s2",
	"deployment/d2", "secret/token", "job/migrate",
}

func (p piece) manifest(s *Story, labelled bool) string {
	kind, name, _ := strings.Cut(p.object, "/")
	value := fmt.Sprint("v", p.version)
	document := map[string]string{
		"deployment": Workload("Deployment", name, "replicas: 0", Container("args: ["+value+"]")),
		"configmap":  ConfigMap(name, "a: "+value), "secret": secret(name, value), "serviceaccount": account(name), "job": job(name, value),
	}[kind]
	switch name {
	case "fixed":
		document = immutable(document)
	case "token":
		document = token(name, "robot")
	}
	if labelled {
		document = WithMetadata(document, "labels: {tier: a}")
	}
	if p.owner != "" {
		document = WithMetadata(document, ownedBy(s, p.owner))
	}
	return document
}

type releasePlan map[string]piece

func (r releasePlan) manifests(s *Story, labelled bool) []string {
	documents := []string{ConfigMap("anchor", "")}
	for _, object := range catalogue {
		if p, ok := r[object]; ok {
			documents = append(documents, p.manifest(s, labelled))
		}
	}
	return documents
}

// randomUpgrade returns a release and its successor, which creates, changes, recreates and drops objects, owners among them.
func randomUpgrade(random *rand.Rand) (old, next releasePlan) {
	old, next = releasePlan{}, releasePlan{}
	var owners []string
	for _, object := range catalogue {
		p := piece{object: object, version: 1}
		if random.IntN(5) > 0 {
			if len(owners) > 0 && random.IntN(2) == 0 {
				p.owner = owners[random.IntN(len(owners))]
			}
			old[object], owners = p, append(owners, object)
		}
		if random.IntN(3) > 0 {
			p.version += random.IntN(2)
			if _, stays := next[p.owner]; !stays {
				p.owner = ""
			}
			next[object] = p
		}
	}
	for _, release := range []releasePlan{old, next} {
		if _, hasAccount := release["serviceaccount/robot"]; !hasAccount {
			delete(release, "secret/token")
		}
		for object, p := range release {
			if p.owner == "secret/token" {
				p.owner = ""
			}
			release[object] = p
		}
	}
	return old, next
}

// observe reads the release that the cluster has. An owner counts only under its present UID.
func observe(s *Story) releasePlan {
	found, byUID := releasePlan{}, map[string]string{}
	for _, object := range catalogue {
		obj := s.Get(object)
		if obj == nil || obj.GetDeletionTimestamp() != nil {
			continue
		}
		byUID[string(obj.GetUID())] = object
		p := piece{object: object, version: 1}
		content := fmt.Sprint(obj.Object["data"], obj.Object["spec"])
		if object != "secret/token" && (strings.Contains(content, "v2") || strings.Contains(content, "djI=")) {
			p.version = 2
		}
		for _, owner := range obj.GetOwnerReferences() {
			if p.owner = byUID[string(owner.UID)]; p.owner == "" {
				p.owner = "gone"
			}
		}
		found[object] = p
	}
	return found
}

// summary leaves out the versions of the objects that have no content.
func (r releasePlan) summary() []string {
	var lines []string
	for _, object := range slices.Sorted(maps.Keys(r)) {
		p := r[object]
		if object == "secret/token" || object == "serviceaccount/robot" {
			p.version = 0
		}
		lines = append(lines, fmt.Sprintf("%s version %d owner %q", object, p.version, p.owner))
	}
	return lines
}

// install applies a release owners first, since a dependant needs its owner's UID.
func (r releasePlan) install(t *testing.T, s *Story) {
	for done := (releasePlan{}); len(done) < len(r); {
		ready := maps.Clone(done)
		for object, p := range r {
			if _, exists := done[p.owner]; exists || p.owner == "" {
				ready[object] = p
			}
		}
		if _, hasAccount := ready["serviceaccount/robot"]; !hasAccount {
			delete(ready, "secret/token")
		}
		done = ready
		_, err := s.Try(Join(done.manifests(s, false)...), app, applier.Wait(true), applier.WithWaitOption(resources.Steady(0)))
		Must(t, err)
	}
}

func TestTheResultOfARandomBatchWithAFaultStaysTrue(t *testing.T) {
	t.Parallel()
	faults := []string{"refused", "refused", "answer lost", "cancelled", "cancelled and lost"}
	for seed := range uint64(24) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			s, random := New(t), rand.New(rand.NewPCG(seed, 11))
			old, next := randomUpgrade(random)
			old.install(t, s)
			hasPolicy := random.IntN(3) == 0 && s.ServerAtLeast("1.30")
			documents := next.manifests(s, hasPolicy)
			if hasPolicy {
				documents = append(documents, requireLabel("apps", "deployments"))
			}
			// Nothing is to spare, so that each recreate has to wait for the quota.
			needed := maps.Clone(old)
			maps.Copy(needed, next)
			secrets := fmt.Sprint(strings.Count(strings.Join(needed.summary(), "\n")+"\n", "\nsecret/"))
			s.Create(quota("secrets: '" + secrets + "'"))
			s.Await("resourcequota/quota", "{.status.hard.secrets}", secrets)

			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			fault := faults[random.IntN(len(faults))]
			hook, _ := faultAt(1+random.IntN(12), func(r proxy.Request) bool { return IsRealWrite(r) && r.Resource != "leases" }, fault, cancel)
			s.Via.SetHook(hook)
			queue := applier.New(applier.Namespace(s.Namespace), app, applier.Recreate(true))
			queue.Apply(s.Read(documents...)...)
			result, err := queue.Run(ctx, s.Davit)
			t.Logf("%s: %v\n%v", fault, Actions(result), err)
			if errors.Is(err, applier.ErrPartial) {
				t.Fatal("nothing in this batch is beyond an undo")
			}

			letControllersAct(t, s)
			want := next
			if err != nil {
				want = old
			}
			for _, item := range result.Items {
				if item.ID.Kind == "Job" && strings.Contains(item.Message, "had finished") {
					delete(want, "job/migrate")
				}
			}
			Same(t, "the cluster", observe(s).summary(), want.summary())
			if hasPolicy {
				Same(t, "the policy exists", s.Get("validatingadmissionpolicy/$NS") != nil, err == nil)
			}
		})
	}
}
