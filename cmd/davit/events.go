package main

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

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
	cmd := &cobra.Command{
		Use:   "events KIND/NAME",
		Short: "List an object's events, oldest first",
		Long: `Events lists the events of the live object, and none of an earlier object of
the same name. With --watch and -o json it prints one line for each event.`,
		Example: `  davit events ds/agent

  # Follow those of its pods too
  davit events deploy/web --pods --watch`,
		Args: cobra.RangeArgs(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			c, objects, err := a.selected(cmd.Context(), selection{}, args)
			switch {
			case err != nil:
				return err
			case len(objects) != 1:
				return usageError("give one KIND/NAME")
			case watch:
				return a.followEvents(cmd.Context(), c, objects[0], resources.OwnedPods(pods))
			}
			return a.listEvents(cmd.Context(), c, objects[0], resources.OwnedPods(pods))
		},
	}
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "go on printing events until interrupted")
	cmd.Flags().BoolVar(&pods, "pods", false, "include the events of the pods that the object owns")
	return cmd
}

func (a *app) listEvents(ctx context.Context, c cluster, r resources.Resource, pods resources.OwnedPods) error {
	found, err := r.Events(ctx, c.Client, pods)
	if err != nil {
		return err
	}
	items := make([]eventItem, len(found))
	for i, e := range found {
		items[i] = newEventItem(e)
	}
	if a.wantsJSON() {
		return printItems(a, items, nil)
	}
	if len(items) == 0 {
		a.progress.note(r.ID().String() + " has no events")
	}
	for _, e := range items {
		if err := a.printEvent(e); err != nil {
			return err
		}
	}
	return nil
}

func (a *app) followEvents(ctx context.Context, c cluster, r resources.Resource, pods resources.OwnedPods) error {
	for e, err := range resources.FollowEvents(ctx, c.Client, r, pods) {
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
