package kube

import (
	"context"
	"errors"
	"slices"

	jujuerrors "github.com/juju/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/tree"
)

// acceptTable asks for the rows that `kubectl get` prints. A server that has none answers with the objects.
const acceptTable = "application/json;as=Table;v=v1;g=meta.k8s.io,application/json"

// NamePage is one page of the names in a collection.
type NamePage struct {
	Names []string
	metav1.ListMeta
}

// ListNames reads the first names of a collection, and none of its objects. It
// asks for a table and not for metadata, whose annotations can hold a copy of
// the whole object.
func (a *API) ListNames(ctx context.Context, collection meta.Ref, limit int64) (NamePage, error) {
	opts := metav1.ListOptions{Limit: limit}
	return read(ctx, a, collection, func() (NamePage, error) {
		server, ok := a.backend.(restBackend)
		if !ok {
			page, err := a.backend.list(ctx, collection, opts)
			return namesOfItems(page), err
		}
		request := server.listRequest(collection, opts).Param("includeObject", string(metav1.IncludeNone)).SetHeader("Accept", acceptTable)
		answer, err := server.answer(ctx, request)
		if err != nil {
			return NamePage{}, err
		}
		page, err := pageOf(answer.Object)
		if err != nil || answer.Object["kind"] != "Table" {
			return namesOfItems(page), err
		}
		names, err := namesOfRows(answer.Object)
		return NamePage{Names: names, ListMeta: page.ListMeta}, err
	})
}

func namesOfItems(page Page) NamePage {
	names := make([]string, len(page.Items))
	for i, item := range page.Items {
		names[i] = tree.Name(item)
	}
	return NamePage{Names: names, ListMeta: page.ListMeta}
}

func namesOfRows(table tree.Object) ([]string, error) {
	column := slices.IndexFunc(tree.Maps(table, "columnDefinitions"), func(c tree.Object) bool { return c["format"] == "name" })
	var names []string
	for _, row := range tree.Maps(table, "rows") {
		var name string
		if cells := tree.List(row, "cells"); column >= 0 && column < len(cells) {
			name, _ = cells[column].(string)
		}
		if name == "" {
			return nil, jujuerrors.WithType(errors.New("the server's table has no column of names"), jujuerrors.NotSupported)
		}
		names = append(names, name)
	}
	return names, nil
}
