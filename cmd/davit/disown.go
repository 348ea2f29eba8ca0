package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/applier"
)

func (a *app) disownCommand() *cobra.Command {
	f := newBatchFlags()
	var heir string
	cmd := &cobra.Command{
		Use:   "disown --set NAME [--to MANAGER]",
		Short: "End a set, and leave its objects to another tool",
		Long: `Disown removes a set and davit's marks on its members. The objects stay, and no
pod restarts. The fields that davit declared become those of the field manager
that --to names, which can then change and drop them. Without --to they belong
to nobody.`,
		Example: `  davit disown --set shop --to kubectl
  kubectl apply --server-side -f deploy/

  davit disown --set shop --to helm
  helm upgrade --install shop ./chart --take-ownership`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := f.check(cmd); err != nil {
				return err
			}
			var result applier.Result
			c, err := a.connect()
			if err == nil {
				result, err = a.runWith(c, f, func(opts ...applier.Option) (applier.Result, error) {
					return applier.Disown(cmd.Context(), c.Client, f.set, heir, opts...)
				})
			}
			return a.printResult(result, f.dryRun, err)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.set, "set", "", "the set's `name`")
	flags.StringVar(&heir, "to", "", "the field `manager` that gets the fields, such as kubectl or helm")
	flags.BoolVar(&f.dryRun, "dry-run", false, "ask the server and change nothing")
	flags.IntVar(&f.concurrency, "concurrency", 64, "the most requests in flight")
	flags.DurationVar(&f.timeout, "timeout", 5*time.Minute, "how long to wait for another run of the set")
	completeWith(cmd, "to", "kubectl", "helm")
	_ = cmd.MarkFlagRequired("set")
	return cmd
}
