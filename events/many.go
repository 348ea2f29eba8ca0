package events

import (
	"context"
	"iter"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
)

// ListAll is [List] for many objects, such as the members of a set. It reads the events of each namespace once,
// and returns no event twice. If there are several queries, OwnedPods is ignored in those of cluster-scoped
// objects.
func ListAll(ctx context.Context, client kubernetes.Interface, queries []Query) ([]corev1.Event, error) {
	var all []corev1.Event
	for _, together := range byNamespace(queries) {
		found, err := list(ctx, client, together)
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	sortOldestFirst(all)
	return all, nil
}

// FollowAll is [Follow] for many objects, on one watch for each namespace. The
// events of one namespace come in order. An error in any ends the sequence.
func FollowAll(ctx context.Context, client kubernetes.Interface, queries []Query) iter.Seq2[corev1.Event, error] {
	type yielded struct {
		event corev1.Event
		err   error
	}
	return func(yield func(corev1.Event, error) bool) {
		ctx, stop := context.WithCancel(ctx)
		var followers sync.WaitGroup
		defer followers.Wait()
		defer stop()
		merged := make(chan yielded)
		for _, together := range byNamespace(queries) {
			followers.Go(func() {
				for event, err := range follow(ctx, client, together) {
					select {
					case merged <- yielded{event, err}:
					case <-ctx.Done():
						return
					}
				}
			})
		}
		for {
			select {
			case next := <-merged:
				if !yield(next.event, next.err) || next.err != nil {
					return
				}
			case <-ctx.Done():
				return
			}
		}
	}
}

// byNamespace groups the queries that one list can answer. Finding the pods of
// a cluster-scoped object takes every pod and event of the cluster, which is too
// much to read for each ClusterRole of a set.
func byNamespace(queries []Query) [][]Query {
	groups := map[string][]Query{}
	for _, q := range queries {
		q.OwnedPods = q.OwnedPods && (q.Namespace != "" || len(queries) == 1)
		groups[q.Namespace] = append(groups[q.Namespace], q)
	}
	var sorted [][]Query
	for _, namespace := range slices.Sorted(maps.Keys(groups)) {
		sorted = append(sorted, groups[namespace])
	}
	return sorted
}

// subject is what an event is about, within one namespace.
type subject struct{ kind, name string }

// covering returns the query whose reads serve all the given ones, which are of
// one namespace. For more than one it has no kind and no name.
func covering(queries []Query) Query {
	if len(queries) == 1 {
		return queries[0]
	}
	ownedPods := slices.ContainsFunc(queries, func(q Query) bool { return q.OwnedPods })
	return Query{Namespace: queries[0].Namespace, Clock: queries[0].Clock, OwnedPods: ownedPods}
}
