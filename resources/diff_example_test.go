package resources_test

import (
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/resources"
)

func ExampleMasked() {
	login := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "Secret", "data": map[string]any{"password": "aHVudGVyMg=="}}}
	fmt.Println(resources.Masked(login).Object["data"])
	// Output: map[password:***]
}
