package manifest_test

import (
	"embed"
	"fmt"
	"log"
	"strings"

	"github.com/juju/errors"

	"github.com/davit-k8s/davit/manifest"
)

func ExampleReadPaths() {
	objects, err := manifest.ReadPaths([]string{"testdata/app"}, manifest.Recursive(true))
	if err != nil {
		log.Fatal(err)
	}
	for _, object := range objects {
		fmt.Println(object.ID().Kind, object.ID().Name)
	}
	// Output:
	// ConfigMap settings
	// Service web
}

//go:embed testdata/app
var embedded embed.FS

func ExampleReadFS() {
	objects, err := manifest.ReadFS(embedded, []string{"testdata/app"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(len(objects), "objects")
	// Output: 2 objects
}

func ExampleRead() {
	objects, err := manifest.Read("shop.yaml", strings.NewReader(`
apiVersion: v1
kind: Namespace
metadata: {name: shop}
`))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(objects[0].ID().Kind, objects[0].ID().Name)
	// Output: Namespace shop
}

func ExampleRead_problems() {
	_, err := manifest.Read("shop.yaml", strings.NewReader(`apiVersion: v1
kind: ConfigMap
metadata: {name: settings, namespace: shop}
data:
  mode: fast
  mode: safe
---
apiVersion: v1
kind: Service
metadata: {}
`))
	fmt.Println(errors.Is(err, errors.NotValid))
	fmt.Println(err)
	// Output:
	// true
	// shop.yaml:6: ConfigMap shop/settings: data.mode: duplicate key, first on line 5
	// shop.yaml:10: Service: metadata.name: required
}

func ExampleStdin() {
	stdin := strings.NewReader("# nothing was rendered\n") // os.Stdin in a command
	_, err := manifest.ReadPaths([]string{"-"}, manifest.Stdin(stdin))
	if errors.Is(err, manifest.ErrNoObjects) {
		fmt.Println(err)
	}
	// Output: no objects found in <stdin>
}
