package main

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/events"
	"github.com/davit-k8s/davit/resources"
)

// eventItem is one event in the JSON output. Its identity is that of the object which the event is about.
type eventItem struct {
	identity
	Type      string    `json:"type"`
	Reason    string    `json:"reason"`
	Message   string    `json:"message"`
	Count     int32     `json:"count"`
	FirstSeen time.Time `json:"firstSeen,omitzero"`
	LastSeen  time.Time `json:"lastSeen,omitzero"`
}

func newEventItem(e corev1.Event) eventItem {
	about := e.InvolvedObject
	return eventItem{
		identity{about.GroupVersionKind().Group, about.Kind, about.Namespace, about.Name},
		e.Type, e.Reason, e.Message, e.Count, e.FirstTimestamp.UTC(), e.LastTimestamp.UTC(),
	}
}

func (a *app) eventsCommand() *cobra.Command {
	var watch, pods bool
	var s selection
	cmd := &cobra.Command{
		Use:   "events (KIND/NAME | --set NAME)",
		Short: "List the events of an object or a set, oldest first",
		Long: `Events lists the events of the live object, and none of an earlier object of
the same name. With --watch and -o json it prints one line for each event.`,
		Example: `  davit events ds/agent

  # Follow those of its pods too
  davit events deploy/web --pods --watch

  # Those of a whole application
  davit events --set shop --pods`,
		Args: func(cmd *cobra.Command, args []string) error {
			if s.set != "" {
				return cobra.NoArgs(cmd, args)
			}
			return cobra.RangeArgs(1, 2)(cmd, args)
		},
		ValidArgsFunction: a.completeObjects(),
		RunE: func(cmd *cobra.Command, args []string) error {
			c, objects, err := a.named(cmd.Context(), s, args)
			switch {
			case err != nil:
				return err
			case s.set != "":
				return a.eventsOfSet(cmd.Context(), c, s.set, objects, pods, watch)
			case len(objects) != 1:
				return usageError("give one KIND/NAME")
			case watch:
				return a.followEvents(resources.FollowEvents(cmd.Context(), c.Client, objects[0], resources.OwnedPods(pods)))
			}
			found, err := objects[0].Events(cmd.Context(), c.Client, resources.OwnedPods(pods))
			if err != nil {
				return err
			}
			return a.listEvents(objects[0].ID().String(), found)
		},
	}
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "go on printing events until interrupted")
	cmd.Flags().BoolVar(&pods, "pods", false, "include the events of the pods that the object owns, and of the workloads in between")
	cmd.Flags().StringVar(&s.set, "set", "", "list the events of the members of the set `name`")
	return cmd
}

// eventsOfSet lists or follows the events of those that are members when it starts.
func (a *app) eventsOfSet(ctx context.Context, c cluster, set string, members []resources.Resource, pods, watch bool) error {
	queries := make([]events.Query, len(members))
	for i, member := range members {
		id, live := member.ID(), valueOf(member)
		queries[i] = events.Query{
			Kind: id.Kind, Namespace: id.Namespace, Name: id.Name,
			UID: live.GetUID(), Created: live.GetCreationTimestamp().Time, OwnedPods: pods,
		}
	}
	if watch {
		return a.followEvents(events.FollowAll(ctx, c.Client, queries))
	}
	found, err := events.ListAll(ctx, c.Client, queries)
	if err != nil {
		return err
	}
	return a.listEvents("set "+set, found)
}

// valueOf returns what a resource holds that was read from a file or a cluster.
func valueOf(r resources.Resource) *unstructured.Unstructured {
	if obj, ok := r.(*resources.Object[*unstructured.Unstructured]); ok {
		return obj.Value
	}
	return &unstructured.Unstructured{}
}

func (a *app) listEvents(whose string, found []corev1.Event) error {
	items := make([]eventItem, len(found))
	for i, e := range found {
		items[i] = newEventItem(e)
	}
	if a.wantsJSON() {
		return printItems(a, items, nil)
	}
	if len(items) == 0 {
		a.progress.note(escape(whose) + " has no events")
	}
	for _, e := range items {
		if err := a.printEvent(e); err != nil {
			return err
		}
	}
	return nil
}

func (a *app) followEvents(followed iter.Seq2[corev1.Event, error]) error {
	for e, err := range followed {
		if err == nil && a.wantsJSON() {
			err = json.NewEncoder(jsonEscaper{a.out}).Encode(map[string][]eventItem{"items": {newEventItem(e)}})
		} else if err == nil {
			err = a.printEvent(newEventItem(e))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (a *app) printEvent(e eventItem) error {
	kind, repeats := fmt.Sprintf("%-7s", escape(e.Type)), ""
	if e.Type == corev1.EventTypeWarning {
		kind = a.out.paint(yellow, kind)
	}
	if e.Count > 1 {
		repeats = fmt.Sprintf(" (%d times)", e.Count)
	}
	text := fmt.Sprintf("%s/%s  %s: %s%s", e.Kind, e.Name, e.Reason, strings.TrimSpace(e.Message), repeats)
	_, err := fmt.Fprintf(a.out, "%s  %s  %s\n", e.LastSeen.Format(time.RFC3339), kind, escape(text))
	return err
}
