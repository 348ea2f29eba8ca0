package main

import "github.com/spf13/cobra"

func (a *app) applyCommand() *cobra.Command {
	f := newBatchFlags()
	cmd := &cobra.Command{
		Use:   "apply (-f PATH | --chart CHART --set NAME [-- HELM ARGUMENTS])",
		Short: "Apply manifests as one batch, and undo it if it fails",
		Long: `Apply makes each object what its manifest declares, and keeps what others have
added. It checks the whole batch first. If a write or the wait fails, or on an
interrupt, it undoes what it did.

Annotations under davit-k8s.github.io/, which --policy can add, change how one object is treated:

  step: "-1"                apply it, and wait for it, before higher steps (default 0)
  after: Job/migrate        apply it once these objects are active
  wait: "false"             leave it out of the wait
  ready: condition=Synced   call it active when this holds, as in kubectl wait --for
  failed: condition=Broken  call it failed when this holds
  update: never             when it exists: never, recreate, recreate-orphan, once or always
  ignore: spec.replicas     declare these fields on create, then leave them to others
  shared: "true"            apply it without making it a member of the set
  keep: "true"              let only a delete of its KIND/NAME remove it
  forward-only: "true"      let no undo or rollback take back a change to it
  restart: always           restart its pods for changed settings: auto, always or never`,
		Example: `  # Apply a folder, and wait until it runs
  davit apply -f deploy/ --wait

  # Also delete what has left the folder since the last run
  davit apply -f deploy/ --set shop

  # Also keep the last ten revisions, to roll back to
  davit apply -f deploy/ --set shop --history 10 --message "release 1.4"

  # Do no more than a plan that has been reviewed
  davit apply -f deploy/ --set shop --plan plan.json

  # Install or upgrade a Helm chart, and keep its claims when it is deleted
  davit apply --chart ./chart --set shop --policy pvc:keep=true -- -f values.yaml`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if len(f.paths) == 0 && !cmd.Flags().Changed("chart") {
				return usageError("give -f PATH (--filename), or --chart CHART")
			}
			result, err := a.declare(cmd, f)
			return a.printResult(result, f.dryRun, err)
		},
	}
	f.addDeclaring(cmd)
	return cmd
}
