package main

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/status"
)

// statusEvent is one line of status --watch.
type statusEvent struct {
	item
	Event    applier.EventType `json:"event"`
	Fields   []string          `json:"fields,omitempty"`
	Managers []string          `json:"managers,omitempty"`
}

// watchSet prints what happens to the members of a set until it is interrupted.
func (a *app) watchSet(ctx context.Context, c cluster, set string, w waitFlags) error {
	opts := []applier.Option{
		applier.Namespace(c.namespace),
		applier.WithWaitOption(resources.SkipNotReadyNodes(w.skipNotReady)), applier.WithWaitOption(resources.BasicRules(w.basicRules)),
	}
	var failure string
	for e, err := range applier.Watch(ctx, c.Client, set, opts...) {
		if err != nil && err.Error() != failure {
			a.progress.note(err.Error())
		}
		if failure = textOf(err); err != nil {
			continue
		}
		if err := a.printStatusEvent(statusEvent{reportItem(e.ID, e.Report), e.Type, e.Fields, e.Managers}); err != nil {
			return err
		}
	}
	return nil
}

// judgePeriod is how often objects that are no set are judged. That reads from watches, and sends no request.
const judgePeriod = 250 * time.Millisecond

// watchObjects prints each new status of the objects until it is interrupted.
func (a *app) watchObjects(ctx context.Context, c cluster, objects []resources.Resource, w waitFlags) (err error) {
	if c.Client, err = a.connection.connectCached(ctx); err != nil {
		return err
	}
	w.logs = 0 // which would be read again each time
	last := make([]*item, len(objects))
	for ticks := time.Tick(judgePeriod); ; {
		items, err := a.judge(ctx, c, objects, w, false)
		switch isFirst := len(last) > 0 && last[0] == nil; {
		case ctx.Err() != nil:
			return nil
		case err != nil && isFirst: // A later failure shows in its object's line, and may pass.
			return err
		}
		for i, now := range items {
			if event := eventBetween(last[i], now); event != "" {
				if err := a.printStatusEvent(statusEvent{item: now, Event: event}); err != nil {
					return err
				}
			}
			last[i] = &now
		}
		select {
		case <-ticks:
		case <-ctx.Done():
		}
	}
}

// eventBetween is "" if nothing has changed. before is nil at first sight.
func eventBetween(before *item, now item) applier.EventType {
	switch {
	case before != nil && before.Status == now.Status && before.Message == now.Message:
		return ""
	case now.Message == notFound:
		return applier.MemberMissing
	case before == nil || before.Message == notFound:
		return applier.MemberFound
	}
	return applier.StatusChanged
}

func (a *app) printStatusEvent(e statusEvent) error {
	if a.wantsJSON() {
		return json.NewEncoder(jsonEscaper{a.out}).Encode(map[string][]statusEvent{"items": {e}})
	}
	word, message := e.Status, e.Message
	switch e.Event {
	case applier.MemberMissing:
		word = status.Status(e.Event)
	case applier.MemberChanged:
		word, message = status.Status(e.Event), strings.Join(e.Fields, ", ")
		if len(e.Managers) > 0 {
			message += ", by " + strings.Join(e.Managers, " and ")
		}
	}
	_, err := fmt.Fprintln(a.out, a.statusLine(resources.ID(e.identity).String(), word, message))
	return err
}
