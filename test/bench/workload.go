package main

import (
	"context"
	"encoding/base64"
	"fmt"
	"path/filepath"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"

	"github.com/davit-k8s/davit/internal/controlplane"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/test/bench/internal/batch"
)

// workload returns the revisions of a batch. A later revision has every object of an earlier one,
// since not every tool prunes.
type workload func(context.Context) ([]batch.Batch, error)

const podTemplate = `
  selector: {matchLabels: {app: NAME}}
  template:
    metadata: {labels: {app: NAME}}
    spec:
      containers:
      - name: app
        image: registry.example/app:1.REVISION
        env: [{name: MODE, value: production}]
        ports: [{name: http, containerPort: 8080}]
        resources: {requests: {cpu: 10m, memory: 16Mi}}`

// templates holds one small object of each kind, less its metadata. Each changes with the revision.
var templates = []string{
	"apiVersion: apps/v1\nkind: DaemonSet\nspec:" + podTemplate,
	"apiVersion: v1\nkind: ConfigMap\ndata: {mode: production, revision: 'REVISION'}",
	"apiVersion: v1\nkind: Secret\ndata: {token: TOKEN}",
	"apiVersion: v1\nkind: Service\nspec: {selector: {app: NAME}, ports: [{name: http, port: 80, targetPort: 808REVISION}]}",
	"apiVersion: apps/v1\nkind: Deployment\nspec:\n  replicas: 1" + podTemplate,
}

// generated is size objects of five kinds in equal parts. Revision 1 changes a tenth of each kind,
// and revision 2 changes them all.
func generated(size int) workload {
	return func(context.Context) ([]batch.Batch, error) {
		revisions := make([]batch.Batch, 3)
		for i := range size {
			group := i / len(templates)
			for r := range revisions {
				if r == changeFew.revision && group%10 != 0 {
					revisions[r] = append(revisions[r], revisions[0][i])
					continue
				}
				object, err := render(templates[i%len(templates)], fmt.Sprintf("app-%04d", group), r)
				if err != nil {
					return nil, err
				}
				revisions[r] = append(revisions[r], object)
			}
		}
		return revisions, nil
	}
}

func render(template, name string, revision int) (*unstructured.Unstructured, error) {
	token := base64.StdEncoding.EncodeToString(fmt.Appendf(nil, "%s-%d", name, revision))
	text := strings.NewReplacer("NAME", name, "REVISION", fmt.Sprint(revision), "TOKEN", token).Replace(template)
	object := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(text), object); err != nil {
		return nil, err
	}
	object.SetName(name)
	object.SetNamespace(batch.Namespace)
	object.SetLabels(map[string]string{"app": name})
	return object, nil
}

// application is the old and the new release of an application in ../shared/apps.
func application(name string) workload {
	return func(ctx context.Context) ([]batch.Batch, error) {
		root, err := controlplane.SourceDir(ctx)
		if err != nil {
			return nil, err
		}
		var revisions []batch.Batch
		for _, release := range []string{"old", "new"} {
			folder := filepath.Join("..", "shared", "apps", name, release)
			objects, err := readRelease(filepath.Join(root, folder))
			if err != nil {
				return nil, err
			}
			if len(objects) == 0 {
				return nil, skipped(folder + " holds no manifests; they are other people's work and not part of the repository")
			}
			revisions = append(revisions, objects)
		}
		return []batch.Batch{withoutDropped(revisions[0], revisions[1]), revisions[1]}, nil
	}
}

// withoutDropped returns the objects of an earlier release that a later one still has.
func withoutDropped(earlier, later batch.Batch) batch.Batch {
	kept := sets.New(each(later, batch.Path)...)
	return where(earlier, func(o *unstructured.Unstructured) bool { return kept.Has(batch.Path(o)) })
}

// readRelease leaves out Namespaces, whose deletion only a controller can finish, and APIServices,
// which break discovery while no pod serves them.
func readRelease(folder string) (batch.Batch, error) {
	files, err := filepath.Glob(filepath.Join(folder, "*.yaml"))
	if err != nil {
		return nil, err
	}
	var all batch.Batch
	for _, file := range files {
		objects, err := batch.Read(file)
		if err != nil {
			return nil, err
		}
		all = append(all, objects...)
	}
	for _, o := range all {
		if kind, isBuiltin := meta.Builtin(o.GroupVersionKind()); isBuiltin && kind.Namespaced && o.GetNamespace() == "" {
			o.SetNamespace(batch.Namespace)
		}
	}
	return where(all, func(o *unstructured.Unstructured) bool {
		return o.GetKind() != "Namespace" && o.GetKind() != "APIService"
	}), nil
}
