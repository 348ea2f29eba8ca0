package execute

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
)

// Reporter tells the embedder what happens in a run, and keeps its warnings. It is safe for concurrent use.
type Reporter struct {
	logger *slog.Logger

	mu         sync.Mutex // guards the rest, and the items of the run
	onProgress func(Item)
	warnings   []string
}

// NewReporter takes nil for either argument.
func NewReporter(logger *slog.Logger, onProgress func(Item)) *Reporter {
	return &Reporter{logger: cmp.Or(logger, slog.New(slog.DiscardHandler)), onProgress: onProgress}
}

// Logger is never nil.
func (r *Reporter) Logger() *slog.Logger { return r.logger }

// Tell reports the state of something that is no item of the run.
func (r *Reporter) Tell(state Item) { r.update(&item{Item: state}, func() {}) }

// update changes an item and tells the embedder.
func (r *Reporter) update(it *item, change func()) {
	r.locked(func() {
		change()
		if tell := r.onProgress; tell != nil {
			r.onProgress = nil // A callback that panics is not called again, so that the undo can do its work.
			tell(it.Item)
			r.onProgress = tell
		}
	})
}

// locked reads or changes items while others may be writing.
func (r *Reporter) locked(do func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	do()
}

// Warn adds a warning about the run as a whole, unless it has that one. err may be nil.
func (r *Reporter) Warn(err error) {
	if err != nil {
		r.WarnOf(err.Error())
	}
}

// WarnOf is Warn for texts.
func (r *Reporter) WarnOf(warnings ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, warning := range warnings {
		if !slices.Contains(r.warnings, warning) {
			r.warnings = append(r.warnings, warning)
			r.logger.Warn(warning)
		}
	}
}

// Warnings returns those about the run as a whole.
func (r *Reporter) Warnings() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.warnings)
}

func (r *Reporter) logWrite(ctx context.Context, it *item, isDryRun bool) {
	if !r.logger.Enabled(ctx, slog.LevelError) {
		return
	}
	for _, warning := range it.Change.Warnings {
		r.logger.WarnContext(ctx, warning, "object", it.ID.String())
	}
	switch {
	case it.Err != nil:
		r.logger.ErrorContext(ctx, "write failed", "object", it.ID.String(), "error", it.Err.Error())
	case it.IsChanged():
		r.logger.InfoContext(ctx, string(it.Action), "object", it.ID.String(), "dryRun", isDryRun)
	default:
		r.logger.DebugContext(ctx, string(it.Action), "object", it.ID.String())
	}
}
