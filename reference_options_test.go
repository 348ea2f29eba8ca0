package davit_test

import (
	"context"
	"errors"
	"go/ast"
	"go/doc"
	"go/token"
	"log/slog"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/juju/clock"
	jujuerrors "github.com/juju/errors"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/davittest"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/rollout"
)

// option is one option of a package, with what the code and its comment say of it.
type option struct {
	// fits has the calls whose signature accepts it.
	fits []string
	// takers and refusers are the calls that its comment names as such.
	takers, refusers []string
}

var (
	linkToCall = regexp.MustCompile(`\[([\w.]+)\]`)
	// callsSentence matches "[A] and [B] take it", "Every call but [A] takes it" and "[A] refuses it".
	callsSentence = regexp.MustCompile(`(Every call)?((?: but|,| and| ?\[[\w.]+\])*) (take|refuse)s? it\b`)
)

// optionsOf returns a package's options by name. The last paragraph of an option's comment names its calls.
func optionsOf(t *testing.T, folder string) map[string]option {
	t.Helper()
	reference, options := referenceOf(t, folder, doc.AllDecls), map[string]option{}
	calls, interfaces := callsByOptionType(reference), interfacesOfOptionTypes(reference)
	add := func(name, comment string, types ...string) {
		var o option
		for _, name := range types {
			o.fits = append(o.fits, calls[name]...)
		}
		paragraphs := strings.Split(comment, "\n\n")
		for _, sentence := range callsSentence.FindAllStringSubmatch(strings.ReplaceAll(paragraphs[len(paragraphs)-1], "\n", " "), -1) {
			var named []string
			for _, link := range linkToCall.FindAllStringSubmatch(sentence[2], -1) {
				named = append(named, link[1])
			}
			switch {
			case sentence[1] != "":
				o.takers = without(o.fits, named)
			case sentence[3] == "take":
				o.takers = append(o.takers, named...)
			default:
				o.refusers = append(o.refusers, named...)
			}
		}
		options[name] = o
	}
	for _, declared := range reference.Types {
		if types := interfaces[declared.Name]; len(types) > 0 && token.IsExported(declared.Name) && !isOptionType(declared.Name) {
			add(declared.Name, declared.Doc, types...)
		}
	}
	for _, function := range functionsOf(reference) {
		if made := optionMadeBy(function); made != "" {
			add(function.Name, function.Doc, append(interfaces[made], made)...)
		}
	}
	return options
}

func isOptionType(name string) bool { return strings.HasSuffix(name, "Option") }

// optionMadeBy returns the type of option that a function returns, or "".
func optionMadeBy(function *doc.Func) string {
	if results := function.Decl.Type.Results; results.NumFields() == 1 && isOptionType(typeName(results.List[0].Type)) {
		return typeName(results.List[0].Type)
	}
	return ""
}

func methodsOfInterface(declared *doc.Type) []*ast.Field {
	if methods, ok := declared.Decl.Specs[0].(*ast.TypeSpec).Type.(*ast.InterfaceType); ok {
		return slices.DeleteFunc(slices.Clone(methods.Methods.List), func(embedded *ast.Field) bool { return len(embedded.Names) == 0 })
	}
	return nil
}

// interfacesOfOptionTypes returns, for each type, the interfaces of options whose one method it has.
func interfacesOfOptionTypes(reference *doc.Package) map[string][]string {
	byMethod, byType := map[string]string{}, map[string][]string{}
	for _, declared := range reference.Types {
		if methods := methodsOfInterface(declared); isOptionType(declared.Name) && len(methods) == 1 {
			byMethod[methods[0].Names[0].Name] = declared.Name
		}
	}
	for _, declared := range reference.Types {
		for _, method := range declared.Methods {
			if name, ok := byMethod[method.Name]; ok {
				byType[declared.Name] = append(byType[declared.Name], name)
			}
		}
	}
	return byType
}

// callsByOptionType returns the functions and the methods of interfaces, by the type of their options.
// It leaves out those that only pass options on.
func callsByOptionType(reference *doc.Package) map[string][]string {
	calls := map[string][]string{}
	add := func(name string, signature *ast.FuncType) {
		passesOn := strings.HasPrefix(name, "Resolve") || name == "New" || name == "IsUpgrade"
		for _, parameter := range signature.Params.List {
			if _, isVariadic := parameter.Type.(*ast.Ellipsis); isVariadic && !passesOn {
				calls[typeName(parameter.Type)] = append(calls[typeName(parameter.Type)], name)
			}
		}
	}
	for _, function := range functionsOf(reference) {
		add(function.Name, function.Decl.Type)
	}
	for _, declared := range reference.Types {
		for _, method := range methodsOfInterface(declared) {
			if token.IsExported(declared.Name) {
				add(declared.Name+"."+method.Names[0].Name, method.Type.(*ast.FuncType))
			}
		}
	}
	return calls
}

func without(all []string, others ...[]string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(name string) bool { return slices.Contains(slices.Concat(others...), name) })
}

func TestEachOptionNamesCallsThatItFits(t *testing.T) {
	for _, folder := range []string{"applier", "davittest", "manifest", "resources", "rollout"} {
		options := optionsOf(t, folder)
		if len(options) == 0 {
			t.Errorf("found no option in package %s", folder)
		}
		for name, o := range options {
			if len(o.takers) == 0 {
				t.Errorf("%s.%s does not say which calls take it", folder, name)
			}
			if wrong := without(slices.Concat(o.takers, o.refusers), o.fits); len(wrong) > 0 {
				t.Errorf("%s.%s names %v, which it does not fit", folder, name, wrong)
			}
		}
	}
}

// In package resources the compiler decides which calls take an option.
func TestAnOptionOfResourcesNamesEachCallThatItFits(t *testing.T) {
	gone := []string{"WaitGone"} // It judges no status.
	noUseIn := map[string][]string{
		"WithClock": {"NewClient"}, "MaxSilence": {"NewClient"}, "WithScheme": {"List"}, "Live": {"Lookup"}, "Grace": gone, "Steady": gone,
		"BasicRules": gone, "Health": gone, "Logs": gone, "PodReports": gone, "SkipNotReadyNodes": gone, "StatusRule": gone,
	}
	for name, o := range optionsOf(t, "resources") {
		if unnamed := without(o.fits, o.takers, o.refusers, noUseIn[name]); len(unnamed) > 0 {
			t.Errorf("%s does not name %v", name, unnamed)
		}
	}
}

// compareRefusals gives each option of a package to each call, and compares what is refused with what the comments say.
func compareRefusals[Option any](t *testing.T, folder string, samples map[string]Option, calls map[string]func(Option) error, refusersOf func(option) []string) {
	t.Helper()
	for name, o := range optionsOf(t, folder) {
		sample, hasSample := samples[name]
		if unprobed := without(o.fits, slices.Collect(maps.Keys(calls))); !hasSample || len(unprobed) > 0 {
			t.Fatalf("this test needs a sample of %s, and a probe for each of %v", name, unprobed)
		}
		for call, probe := range calls {
			err := probe(sample)
			isRefused := errors.Is(err, jujuerrors.NotValid) && strings.Contains(err.Error(), "the option "+name)
			if isRefused != slices.Contains(refusersOf(o), call) || isRefused && slices.Contains(o.takers, call) {
				t.Errorf("%s with %s returns %v, which the option's comment does not say", call, name, err)
			}
		}
	}
}

func errOf[T any](_ T, err error) error { return err }

func TestAnOptionOfRolloutIsRefusedByEachCallThatItDoesNotName(t *testing.T) {
	one, hook := intstr.FromInt32(1), func(context.Context, rollout.Unit) error { return nil }
	compareRefusals(t, "rollout", map[string]rollout.Option{
		"Namespace": rollout.Namespace("shop"), "WithClock": rollout.WithClock(clock.WallClock), "FieldManager": rollout.FieldManager("other"),
		"Timeout": rollout.Timeout(1), "Steady": rollout.Steady(0), "WithApplyOption": rollout.WithApplyOption(resources.DryRun(true)),
		"AtLeast": rollout.AtLeast(one), "SkipNotReadyNodes": rollout.SkipNotReadyNodes(true), "Nodes": rollout.Nodes(one),
		"NodeSelector": rollout.NodeSelector("zone"), "SpreadOver": rollout.SpreadOver("zone"), "Soak": rollout.Soak(0), "Manual": rollout.Manual(true),
		"MaxRestarts": rollout.MaxRestarts(0), "ApplyOthers": rollout.ApplyOthers(true), "Force": rollout.Force(true),
		"Check": rollout.Check(func(context.Context, *rollout.Snapshot) error { return nil }), "OnProgress": rollout.OnProgress(func(rollout.Canary) {}),
		"Last": rollout.Last(""), "BeforeUnit": rollout.BeforeUnit(hook), "AfterUnit": rollout.AfterUnit(hook), "SkipHooks": rollout.SkipHooks(true),
	}, rolloutCalls(t.Context(), davittest.NewFake()), func(o option) []string { return without(o.fits, o.takers) })
}

// rolloutCalls has a probe of each call. It tries both kinds, since an option for the other kind is refused first.
func rolloutCalls(ctx context.Context, client kubernetes.Interface) map[string]func(rollout.Option) error {
	calls := rolloutCallsOn(ctx, client, resources.NewDaemonSet("agent", "", nil))
	for name, onUnits := range rolloutCallsOn(ctx, client, resources.New(&appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Name: "db"}})) {
		onNodes := calls[name]
		calls[name] = func(o rollout.Option) error { return errors.Join(onNodes(o), onUnits(o)) }
	}
	return calls
}

// rolloutCallsOn needs a workload that is absent, so that no call takes long.
func rolloutCallsOn(ctx context.Context, client kubernetes.Interface, workload resources.Resource) map[string]func(rollout.Option) error {
	id := workload.ID()
	ids, dry := []resources.ID{id}, rollout.WithApplyOption(resources.DryRun(true))
	type option = rollout.Option
	return map[string]func(option) error{
		"Inspect":   func(o option) error { return errOf(rollout.Inspect(ctx, client, id, o)) },
		"Ready":     func(o option) error { return errOf(rollout.Ready(ctx, client, ids, o)) },
		"WaitReady": func(o option) error { return errOf(rollout.WaitReady(ctx, client, ids, rollout.Timeout(1), o)) },
		"Restart":   func(o option) error { return errOf(rollout.Restart(ctx, client, id, o)) },
		"History":   func(o option) error { return errOf(rollout.History(ctx, client, id, o)) },
		"Undo":      func(o option) error { return errOf(rollout.Undo(ctx, client, id, 0, o)) },
		"StartCanary": func(o option) error {
			return errOf(rollout.StartCanary(ctx, client, []resources.Resource{workload}, dry, o))
		},
		"Pause":          func(o option) error { return errOf(rollout.Pause(ctx, client, id, "test", o)) },
		"Resume":         func(o option) error { return errOf(rollout.Resume(ctx, client, id, o)) },
		"Promote":        func(o option) error { return errOf(rollout.Promote(ctx, client, id, o)) },
		"Abort":          func(o option) error { return errOf(rollout.Abort(ctx, client, id, o)) },
		"CheckResources": func(o option) error { return errOf(rollout.CheckResources(ctx, client, id, nil, o)) },
		"Resize":         func(o option) error { return errOf(rollout.Resize(ctx, client, id, nil, o)) },
		"Apply": func(o option) error {
			_, _, err := rollout.Apply(ctx, client, workload, dry, o)
			return err
		},
	}
}

func TestAnOptionOfApplierIsRefusedOnlyByTheCallsThatItSays(t *testing.T) {
	settings := resources.ID{Kind: "ConfigMap", Name: "settings"}
	compareRefusals(t, "applier", map[string]applier.Option{
		"Namespace": applier.Namespace("default"), "FieldManager": applier.FieldManager("other"),
		"Conflicts": applier.Conflicts(resources.FailOnConflict), "Propagation": applier.Propagation(resources.Orphan),
		"Concurrency": applier.Concurrency(1), "Timeout": applier.Timeout(time.Minute), "UndoTimeout": applier.UndoTimeout(time.Minute),
		"LeaseTimeout": applier.LeaseTimeout(0), "Set": applier.Set("shop"), "History": applier.History(5), "Message": applier.Message("test"),
		"Author": applier.Author("ada"), "TakeOver": applier.TakeOver("kubectl"), "TakeFrom": applier.TakeFrom("other"),
		"Adopt": applier.Adopt(resources.AdoptAlways), "Expect": applier.Expect(&applier.Plan{}),
		"WithClock": applier.WithClock(clock.WallClock), "WithLogger": applier.WithLogger(slog.New(slog.DiscardHandler)),
		"WithWaitOption": applier.WithWaitOption(resources.Logs(1)), "OnProgress": applier.OnProgress(func(applier.Item) {}),
		"DryRun": applier.DryRun(true), "Recreate": applier.Recreate(true), "AllowDataLoss": applier.AllowDataLoss(true),
		"NoRollback": applier.NoRollback(true), "InOrder": applier.InOrder(true), "Wait": applier.Wait(true),
		"AllowEmpty": applier.AllowEmpty(true), "NoPrune": applier.NoPrune(true), "DeleteSet": applier.DeleteSet(true),
		"Teardown": applier.Teardown(true), "HelmHooks": applier.HelmHooks(true), "RenderedInCluster": applier.RenderedInCluster(true),
		"CreateNamespace": applier.CreateNamespace(true), "NoBlock": applier.NoBlock(true), "Retry": applier.Retry(true),
		"SuspendOnCancel": applier.SuspendOnCancel(true), "RespectOwners": applier.RespectOwners(true), "WatchUnits": applier.WatchUnits(true),
		"Label": applier.Label{Key: "team"}, "Owner": applier.Owner{APIVersion: "v1", Kind: "Node", Name: "node-1", UID: "1"},
		"Policy": applier.Policy{ID: settings, Step: 1},
	}, applierCalls(t), func(o option) []string { return o.refusers })
}

// applierCalls has a probe of each call, on a set with one revision. A call that writes gets a set of its own.
func applierCalls(t *testing.T) map[string]func(applier.Option) error {
	ctx := t.Context()
	run := func(client kubernetes.Interface, o applier.Option) error {
		batch := applier.New(applier.Set("shop"))
		batch.Apply(resources.New(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "settings"}}))
		return errOf(batch.Run(ctx, client, o))
	}
	released := func() kubernetes.Interface {
		client := davittest.NewFake()
		must(t, run(client, applier.History(5)))
		return client
	}
	unchanged := released()
	type option = applier.Option
	return map[string]func(option) error{
		"Applier.Run":  func(o option) error { return run(released(), o) },
		"Rollback":     func(o option) error { return errOf(applier.Rollback(ctx, released(), "shop", 1, o)) },
		"Resume":       func(o option) error { return errOf(applier.Resume(ctx, unchanged, "shop", o)) },
		"Abort":        func(o option) error { return errOf(applier.Abort(ctx, unchanged, "shop", o)) },
		"Disown":       func(o option) error { return errOf(applier.Disown(ctx, released(), "shop", "", o)) },
		"Members":      func(o option) error { return errOf(applier.Members(ctx, unchanged, "shop", o)) },
		"Revisions":    func(o option) error { return errOf(applier.Revisions(ctx, unchanged, "shop", o)) },
		"Declarations": func(o option) error { return errOf(applier.Declarations(ctx, unchanged, "shop", 1, o)) },
		"FindOpenRun":  func(o option) error { return errOf(applier.FindOpenRun(ctx, unchanged, "shop", o)) },
		"Sets":         func(o option) error { return errOf(applier.Sets(ctx, unchanged, "", o)) },
		"Inventory": func(o option) error {
			_, _, err := applier.Inventory(ctx, unchanged, "shop", o)
			return err
		},
		"Watch": func(o option) error {
			for _, err := range applier.Watch(ctx, unchanged, "shop", o) {
				return err
			}
			return nil
		},
	}
}
