package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	jujuerrors "github.com/juju/errors"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
)

// chartFlags is the flags that name a Helm chart in place of manifests.
type chartFlags struct {
	chart    string
	helmArgs []string
	// hasReleaseValues is true once the chart has been rendered with knowledge of Helm's release.
	hasReleaseValues bool
}

func (c *chartFlags) addChartFlag(cmd *cobra.Command) {
	cmd.Flags().StringVar(&c.chart, "chart", "", "render this `chart` with Helm against the cluster, and give Helm the arguments after --")
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if c.helmArgs = args; len(args) > 0 && (cmd.ArgsLenAtDash() != 0 || c.chart == "") {
			return fmt.Errorf("unknown argument %q; only --chart takes arguments, after --", args[0])
		}
		return nil
	}
}

func (f *batchFlags) checkChart(cmd *cobra.Command) error {
	switch {
	case !cmd.Flags().Changed("chart"):
		return nil
	case f.chart == "":
		return usageError("the name of the chart is empty")
	case len(f.paths) > 0:
		return usageError("give -f or --chart, and not both")
	case hasFlag(f.helmArgs, "--no-hooks"):
		return usageError("Helm's flag --no-hooks would make the set forget its hooks; --helm-hooks=false skips them")
	case f.set == "":
		return usageError("--chart needs --set, which names the release and keeps its values")
	}
	for _, flag := range reservedHelmFlags {
		if hasFlag(f.helmArgs, flag) {
			return usageError("Helm's flag %s cannot be given, since davit renders the whole chart for its own set, namespace and cluster", flag)
		}
	}
	return nil
}

// historyOfAChart is the number of revisions that a new set keeps by default, as a release of Helm's does.
const historyOfAChart = 10

// chartRun renders the chart of one run.
type chartRun struct {
	app     *app
	flags   *batchFlags
	cluster cluster
	helm    *helm
	// args are for Helm, and include the values.
	args      []string
	isUpgrade bool
}

// renderChart returns what the flags' chart declares, with the Secret for its values.
func (a *app) renderChart(ctx context.Context, c cluster, f *batchFlags) ([]resources.Resource, error) {
	h, err := a.newHelm(f.set, c.namespace)
	if err != nil {
		return nil, err
	}
	defer h.close()
	run, args := &chartRun{app: a, flags: f, cluster: c, helm: h}, splitHelmArguments(f.helmArgs)
	if run.isUpgrade, err = run.wouldUpgrade(ctx, nil); err != nil {
		return nil, err
	}
	input, err := run.input(ctx, args)
	if err != nil {
		return nil, err
	}
	file, err := h.flagFor(input.values)
	if err != nil {
		return nil, err
	}
	// The flags come again after the merged values, since a number from a file is another type to a template.
	run.args, f.hasReleaseValues = append([]string{file}, args.rest...), input.hasRelease
	input.policies = f.reusePolicies(input.policies)
	objects, err := run.objects(ctx)
	if err != nil {
		return nil, err
	}
	if len(objects) == 0 && !f.allowEmpty {
		return nil, fmt.Errorf("the chart %s has no objects with these values", f.chart)
	}
	secret := input.secret(f.set)
	if slices.ContainsFunc(objects, isForwardOnly) { // Earlier values would take that object back at the next run.
		secret.Value.Annotations = map[string]string{annotationPrefix + "forward-only": "true"}
	}
	return append(objects, secret), nil
}

func isForwardOnly(r resources.Resource) bool {
	isSet, _ := strconv.ParseBool(valueOf(r).GetAnnotations()[annotationPrefix+"forward-only"])
	return isSet
}

func (r *chartRun) objects(ctx context.Context) (objects []resources.Resource, err error) {
	f := r.flags
	rendered, err := r.render(ctx)
	if err != nil {
		return nil, err
	}
	wasUpgrade := r.isUpgrade
	if !r.isUpgrade { // Only the objects show whether the application of a new set runs already.
		f.history = cmp.Or(f.history, new(historyOfAChart))
		if r.isUpgrade, err = r.wouldUpgrade(ctx, rendered.all()); err != nil {
			return nil, err
		}
	}
	hasNewKinds := false
	if !f.dryRun && f.expected == nil {
		if hasNewKinds, err = r.installNewKinds(ctx, rendered); err != nil {
			return nil, err
		}
	}
	if hasNewKinds || r.isUpgrade != wasUpgrade {
		if rendered, err = r.render(ctx); err != nil {
			return nil, err
		}
	}
	return rendered.all(), r.checkRepeatable(ctx, rendered)
}

func (r *chartRun) wouldUpgrade(ctx context.Context, objects []resources.Resource) (bool, error) {
	f := r.flags
	opts := append(f.sharingOptions(), applier.Namespace(r.cluster.namespace), applier.FieldManager(f.manager), applier.Concurrency(f.concurrency))
	return applier.IsUpgrade(ctx, r.cluster.Client, f.set, objects, opts...)
}

// render marks the objects of the folders crds as shared. They are then written before any hook, and no run deletes them.
func (r *chartRun) render(ctx context.Context) (rendering, error) {
	rendered, err := r.helm.render(ctx, r.flags.chart, r.args, r.isUpgrade)
	isKnown := map[resources.ID]bool{}
	rendered.crds = slices.DeleteFunc(rendered.crds, func(crd resources.Resource) bool { // Helm too goes by the first of two subcharts that bring one.
		isRepeat := isKnown[crd.ID()]
		isKnown[crd.ID()] = true
		return isRepeat
	})
	for _, crd := range rendered.crds {
		annotate(crd, "shared", "true")
	}
	if err == nil {
		err = r.flags.applyPolicies(ctx, r.cluster, rendered.all())
	}
	return rendered, err
}

func (r rendering) all() []resources.Resource { return slices.Concat(r.crds, r.templates) }

// installNewKinds creates the CRDs that the cluster lacks ahead of the run, as Helm does, so that the chart finds them among its capabilities.
func (r *chartRun) installNewKinds(ctx context.Context, rendered rendering) (hasInstalled bool, err error) {
	var lacking []resources.Resource
	for _, crd := range rendered.crds {
		group, _, _ := unstructured.NestedString(valueOf(crd).Object, "spec", "group")
		if group == "" {
			continue
		}
		if _, err := resources.Lookup(ctx, r.cluster.Client, crd.ID().Name, "any"); errors.Is(err, jujuerrors.NotSupported) {
			lacking = append(lacking, crd)
		}
	}
	if len(lacking) == 0 {
		return false, nil
	}
	queue := applier.New(append(r.app.commonOptions(r.cluster, r.flags), applier.NoBlock(false), applier.FieldManager(r.flags.manager))...)
	queue.Apply(lacking...)
	result, err := queue.Run(ctx, r.cluster.Client)
	for _, item := range result.Items {
		r.app.progress.note(fmt.Sprintf("%s %s ahead of the run, and no undo deletes it", item.ID, item.Action))
	}
	return true, err
}

// checkRepeatable renders the chart once more where the run has to match a plan or an open run.
func (r *chartRun) checkRepeatable(ctx context.Context, first rendering) error {
	f := r.flags
	hasPlan := f.expected != nil || f.saveFile != ""
	open, err := applier.FindOpenRun(ctx, r.cluster.Client, f.set, applier.Namespace(r.cluster.namespace))
	if err != nil || !hasPlan && open == nil && !f.noBlock {
		return err
	}
	second, err := r.render(ctx)
	isSame := func(a, b resources.Resource) bool { return equality.Semantic.DeepEqual(valueOf(a), valueOf(b)) }
	if err != nil || slices.EqualFunc(first.all(), second.all(), isSame) {
		return err
	}
	differs, resume := "the chart renders differently each time, as with a random value that it does not look up", "davit resume --set "+f.set
	switch {
	case hasPlan:
		return fmt.Errorf("%s, so it cannot match a saved plan; give it fixed values, and finish an open run with %s", differs, resume)
	case open != nil && open.Outcome != applier.OutcomeFailed && f.noBlock:
		return fmt.Errorf("%s, so it cannot match the set's open run; %s goes on with that, and davit abort undoes it", differs, resume)
	case open != nil:
		r.app.warn(fmt.Sprintf("%s, so this run replaces the open one and runs its hooks again; %s would go on with it", differs, resume))
	default:
		r.app.warn(fmt.Sprintf("%s, so go on with this run by %s", differs, resume))
	}
	return nil
}
