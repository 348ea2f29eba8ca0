package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/manifest"
	"github.com/davit-k8s/davit/resources"
)

// batchFlags is the flags of apply, diff, delete and rollback.
type batchFlags struct {
	selection
	waitFlags
	sharingFlags
	historyFlags
	lifecycleFlags
	planFlags
	chartFlags
	policyFlags
	manager, conflicts                                      string
	concurrency                                             int
	dryRun, noRollback, recreate, allowDataLoss, allowEmpty bool
	noBlock, retry, noPrune                                 bool
}

func newBatchFlags() *batchFlags {
	return &batchFlags{waitFlags: waitFlags{timeout: 5 * time.Minute}, conflicts: string(resources.MergeConflicts)}
}

func (f *batchFlags) addCommon(cmd *cobra.Command, set string) {
	f.addFlags(cmd)
	f.addSetFlags(cmd, set)
}

func (f *batchFlags) addSetFlags(cmd *cobra.Command, set string) {
	cmd.Flags().StringVar(&f.set, "set", "", set)
	cmd.Flags().BoolVar(&f.allowDataLoss, "allow-data-loss", false, "let a delete, a recreate or a new schema destroy data")
	cmd.Flags().IntVar(&f.concurrency, "concurrency", 64, "the most requests in flight")
}

// addDeclaring adds what apply and diff share.
func (f *batchFlags) addDeclaring(cmd *cobra.Command) {
	f.addCommon(cmd, "run as the set `name`, and prune the members that have left")
	f.addRecreateFlag(cmd)
	cmd.Flags().BoolVar(&f.allowEmpty, "allow-empty", false, "let an input with no objects prune the whole set")
	cmd.Flags().BoolVar(&f.noPrune, "no-prune", false, "apply a part of the set, and leave its other members")
	cmd.Flags().StringVar(&f.manager, "field-manager", "davit", "`name` under which fields are declared")
	f.addSharingFlags(cmd)
	f.addHooksFlag(cmd)
	f.addCreateNamespaceFlag(cmd)
	f.addHistoryFlags(cmd)
	f.addWriting(cmd, "active")
	f.addPlanFlag(cmd)
	f.addChartFlag(cmd)
	f.addPolicyFlag(cmd)
}

func (f *batchFlags) addRecreateFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.recreate, "recreate", false, "delete and create an object that cannot be changed in place")
	f.addCascadeFlag(cmd)
}

// addWriting adds what all that write share.
func (f *batchFlags) addWriting(cmd *cobra.Command, until string) {
	f.addWaitFlags(cmd, until)
	f.addNoBlockFlags(cmd)
	cmd.Flags().BoolVar(&f.dryRun, "dry-run", false, "ask the server and change nothing")
	cmd.Flags().BoolVar(&f.noRollback, "no-rollback", false, "do not undo a batch that fails, and keep what it has done")
	cmd.Flags().StringVar(&f.conflicts, "conflicts", f.conflicts, "`policy` for concurrent writes: merge, fail or force")
	completeWith(cmd, "conflicts", "merge", "fail", "force")
}

func (f *batchFlags) check(cmd *cobra.Command) error {
	switch {
	case f.conflicts != "merge" && f.conflicts != "fail" && f.conflicts != "force":
		return usageError("the conflict policy %q is not merge, fail or force", f.conflicts)
	case f.concurrency < 1:
		return usageError("the concurrency %d is not positive", f.concurrency)
	case f.set == "" && cmd.Flags().Changed("set"):
		return usageError("the set's name is empty")
	case f.allowEmpty && f.set == "":
		return usageError("--allow-empty needs --set")
	case f.noPrune && f.allowEmpty:
		return usageError("--allow-empty prunes, and --no-prune does not")
	case cmd.Flags().Changed("take-from") && (f.set == "" || len(f.takeFrom) == 0):
		return usageError("--take-from needs the name of a set, and --set for the objects to move to")
	case f.noBlock && f.set == "":
		return usageError("--no-block needs --set, which keeps the run open")
	}
	return cmp.Or(f.checkSharing(cmd), f.checkHistory(cmd, f.set), f.checkLifecycle(cmd, f.set), f.checkPlan(cmd), f.checkChart(cmd), f.checkPolicies(), f.waitFlags.check())
}

// run carries out a queue with the flags' options.
func (a *app) run(ctx context.Context, c cluster, queue applier.Applier, f *batchFlags) (applier.Result, error) {
	return a.runWith(c, f, func(opts ...applier.Option) (applier.Result, error) { return queue.Run(ctx, c.Client, opts...) })
}

// runWith gives the flags' options to anything that runs a batch.
func (a *app) runWith(c cluster, f *batchFlags, run func(...applier.Option) (applier.Result, error)) (applier.Result, error) {
	opts := []applier.Option{
		applier.Set(f.set), applier.FieldManager(f.manager), applier.Conflicts(f.conflicts), applier.AllowEmpty(f.allowEmpty), applier.Timeout(f.timeout),
		applier.NoPrune(f.noPrune), applier.RenderedInCluster(f.hasReleaseValues),
	}
	opts = slices.Concat(a.commonOptions(c, f), opts, f.sharingOptions(), f.historyOptions(), f.lifecycleOptions(), f.planOptions())
	for _, opt := range a.waitOptions(&f.waitFlags) {
		opts = append(opts, applier.WithWaitOption(opt))
	}
	a.undoes.Store(!f.dryRun && !f.noRollback)
	defer a.undoes.Store(false)
	return run(opts...)
}

// commonOptions returns the options that an open run does not bring along.
func (a *app) commonOptions(c cluster, f *batchFlags) []applier.Option {
	opts := []applier.Option{
		applier.Namespace(c.namespace), applier.Concurrency(f.concurrency), applier.DryRun(f.dryRun), applier.NoRollback(f.noRollback),
		applier.Recreate(f.recreate), applier.AllowDataLoss(f.allowDataLoss), applier.Wait(f.wait),
		applier.NoBlock(f.noBlock), applier.Retry(f.retry), a.showWaiting(),
	}
	if a.verbose {
		opts = append(opts, applier.WithLogger(slog.New(slog.NewTextHandler(a.progress, &slog.HandlerOptions{Level: slog.LevelDebug}))))
	}
	return opts
}

// declare reads the manifests and applies them.
func (a *app) declare(cmd *cobra.Command, f *batchFlags) (applier.Result, error) {
	if err := f.check(cmd); err != nil {
		return applier.Result{}, err
	}
	if err := f.readPlan(); err != nil {
		return applier.Result{}, err
	}
	c, declared, err := a.declarations(cmd.Context(), f)
	if err != nil {
		return applier.Result{}, err
	}
	a.progress.withMeter(func(m *meter) { m.declared = len(declared) })
	queue := applier.New()
	queue.Apply(declared...)
	return a.run(cmd.Context(), c, queue, f)
}

// declarations renders the flags' chart or reads their files.
func (a *app) declarations(ctx context.Context, f *batchFlags) (c cluster, declared []resources.Resource, err error) {
	if f.chart == "" {
		if declared, err = a.readForApply(ctx, f); err != nil {
			return c, nil, err
		}
	}
	if c, err = a.connect(); err != nil {
		return c, nil, err
	}
	if f.chart == "" {
		return c, declared, f.applyPolicies(ctx, c, declared)
	}
	declared, err = a.renderChart(ctx, c, f)
	return c, declared, err
}

// readForApply offers no hint for an empty pipe, which mostly means that the program before it has failed.
func (a *app) readForApply(ctx context.Context, f *batchFlags) ([]resources.Resource, error) {
	declared, err := a.read(ctx, f.files)
	switch isEmpty := errors.Is(err, manifest.ErrNoObjects); {
	case isEmpty && f.allowEmpty:
		return nil, nil
	case isEmpty && f.set != "" && !f.noPrune && !errors.Is(err, errSubfoldersUnread) && !slices.ContainsFunc(f.paths, isPipe):
		return nil, fmt.Errorf("%w\nhint: --allow-empty prunes the whole set", err)
	}
	return declared, err
}

func isPipe(path string) bool {
	info, err := os.Stat(path)
	return path == "-" || err == nil && info.Mode()&fs.ModeNamedPipe != 0
}
