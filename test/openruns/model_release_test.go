package openruns_test

import (
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/davit-k8s/davit/applier"
	. "github.com/davit-k8s/davit/test/story"
)

// This file makes up the releases that the model test plays.

// contested is the one object that both sets may declare.
const contested = "contested"

// modelRelease is one version of a set's declarations. Each object has the label version.
type modelRelease struct {
	set, version string
	documents    []string
	// names holds its objects but for Jobs, and jobs the images of the Jobs that must have succeeded once it is live.
	names, jobs []string
	options     []applier.Option
}

func (r *modelRelease) add(name, document string) {
	r.names = append(r.names, name)
	r.documents = append(r.documents, WithMetadata(document, "labels: {version: "+r.version+"}"))
}

// isKept is true for the objects that nothing may ever delete, once a run that declares them has succeeded.
func isKept(name string) bool {
	return strings.HasSuffix(name, "-kept") || strings.HasSuffix(name, "-shared")
}

// keepsItsVersion is true for the objects that an apply, or a rollback, may leave as they are.
func keepsItsVersion(name string) bool {
	return strings.HasSuffix(name, "-seed") || strings.HasSuffix(name, "-shared")
}

// newModelRelease draws a release. migration names its Job that runs once.
func newModelRelease(random *rand.Rand, set, version, migration string) *modelRelease {
	r := &modelRelease{set: set, version: version, options: []applier.Option{applier.Message(version), applier.History(4), hooks}}
	oneIn := func(n int) bool { return random.IntN(n) == 0 }
	data := "version: " + version
	r.add(set+"-settings", ConfigMap(set+"-settings", data))
	for _, optional := range []struct {
		name     string
		document func(name string) string
	}{
		{"token", func(name string) string { return secret(name, version) }},
		{"late", func(name string) string { return annotated(secret(name, version), "step: '1'") }},
		{"follower", func(name string) string { return annotated(ConfigMap(name, data), "after: ConfigMap/"+set+"-settings") }},
		{"fixed", func(name string) string { return annotated(immutable(ConfigMap(name, data)), "update: recreate") }},
		{"seed", func(name string) string { return annotated(secret(name, version), "update: never") }},
		{"ignoring", func(name string) string { return annotated(ConfigMap(name, data), "ignore: data.version") }},
		{"kept", func(name string) string { return annotated(ConfigMap(name, data), "keep: 'true'") }},
		{"shared", func(name string) string { return annotated(ConfigMap(name, data), "shared: 'true'") }},
		{"theirs", func(name string) string { return secret(name, version) }},
		{"db", func(name string) string {
			return annotated(Workload("StatefulSet", name, "serviceName: "+version, ""), "update: recreate-orphan", "wait: 'false'")
		}},
	} {
		if name := set + "-" + optional.name; oneIn(2) {
			r.add(name, optional.document(name))
		}
	}
	if oneIn(5) {
		r.add(contested, ConfigMap(contested, data))
	}
	tag := version
	if isBad := oneIn(10); isBad || oneIn(5) {
		r.options = append(r.options, waits)
		if isBad {
			tag = "crash"
		}
	}
	r.add(set+"-web", strings.Replace(Workload("Deployment", set+"-web", "", ""), "app:v1", "app:"+tag, 1))
	r.addJobs(oneIn, migration)
	if oneIn(8) {
		r.documents = append(r.documents, annotated(refused, "step: '1'"))
	}
	return r
}

func (r *modelRelease) addJobs(oneIn func(int) bool, migration string) {
	name := r.set + "-migrate"
	if once := annotated(job(name, migration), "step: '-1'", "update: once"); oneIn(3) {
		if strings.HasSuffix(migration, "0") {
			once = expiring(once)
		}
		r.documents, r.jobs = append(r.documents, once), append(r.jobs, name+":"+migration)
	}
	if name := r.set + "-check"; oneIn(8) {
		r.documents, r.jobs = append(r.documents, annotated(job(name, r.version), "update: always")), append(r.jobs, name+":"+r.version)
	}
	if name := r.set + "-notify"; oneIn(5) {
		r.documents = append(r.documents, hook(job(name, r.version), "post-install,post-upgrade", "before-hook-creation"))
		r.jobs = append(r.jobs, fmt.Sprint(name, ":", r.version))
	}
}
