package release

import (
	"context"
	"fmt"
	"sync"

	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/parcel"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/internal/write"
)

// parentWriter writes a set's parent, and knows the latest that it holds. It is safe for concurrent use.
type parentWriter struct {
	store   *Store
	lock    *Lock
	parcels *parcelWriter
	warn    func(error)

	mu     sync.Mutex
	object tree.Object // nil when it is absent
	state  set.State
	// isInDoubt is true after a write that failed, since that may have landed.
	isInDoubt bool
	// tracked holds the parcels that the parent has referred to since its last write that succeeded.
	tracked []parcel.Address
}

func (p *parentWriter) isUnsure() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.isInDoubt
}

func (p *parentWriter) held() set.State {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.state
}

// put stores a state, unless the parent holds it. One with nothing to remember deletes the parent.
func (p *parentWriter) put(ctx context.Context, state set.State) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.write(ctx, state)
}

// update stores an edit of what the parent holds.
func (p *parentWriter) update(ctx context.Context, edit func(*set.State)) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	state := p.state
	edit(&state)
	return p.write(ctx, state)
}

func (p *parentWriter) write(ctx context.Context, state set.State) (err error) {
	if !p.isInDoubt && state.IsStoredIn(p.object, p.state) {
		return nil
	}
	p.tracked = append(p.tracked, p.state.Parcels()...)
	ctx, ref := p.lock.guarding(ctx), p.store.ParentRef()
	opts := write.Options{Conflicts: write.Force, WasRead: !p.isInDoubt, Live: p.object}
	var result write.Result
	if state.NeedsParent() {
		result, err = write.Edit(ctx, p.store.api, ref, p.holding(state), opts)
	} else {
		_, err = write.Delete(ctx, p.store.api, ref, write.DeleteOptions{Options: opts})
	}
	if p.isInDoubt = err != nil; err != nil {
		p.state = state // The next write, which is at the latest the run's last, goes on from it.
		return fmt.Errorf("%s: %w", ref, err)
	}
	p.object, p.state = result.Live, state
	p.deleteUnused(ctx)
	return nil
}

func (p *parentWriter) deleteUnused(ctx context.Context) {
	isDealtWith := map[string]bool{}
	for _, address := range p.state.Parcels() {
		isDealtWith[address.Name] = true
	}
	for _, address := range p.tracked {
		if !isDealtWith[address.Name] {
			isDealtWith[address.Name] = true
			p.warn(p.parcels.delete(ctx, address))
		}
	}
	p.tracked = nil
}

// holding returns the target of a parent that holds a state. Its notes are outside the record.
func (p *parentWriter) holding(state set.State) write.Target {
	declaration, isListed := p.store.Declaration(state)
	if !isListed {
		p.warn(fmt.Errorf("set %s has too many members to list, so the marks on the objects decide which they are", p.store))
	}
	return func(live tree.Object) (tree.Object, error) {
		target, err := goal.Predict(p.store.ParentRef().ID(), declaration, nil, live, goal.Options{})
		return state.AddTo(target.Object), err
	}
}
