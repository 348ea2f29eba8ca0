package main

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/applier"
)

// sharingFlags is the flags that say how to treat what other tools own.
type sharingFlags struct {
	takeOver, takeFrom []string
	adopt              string
	respectOwners      bool
}

func (s *sharingFlags) addSharingFlags(cmd *cobra.Command) {
	cmd.Flags().StringSliceVar(&s.takeOver, "take-over", nil, "take over from a field `manager` such as helm or kubectl, and remove what only it declared")
	cmd.Flags().StringSliceVar(&s.takeFrom, "take-from", nil, "move the declared objects here from another `set`, as NAME or NAMESPACE/NAME, or from kubectl's ApplySet")
	cmd.Flags().StringVar(&s.adopt, "adopt", "unowned", "`when` to adopt an object that davit has never applied: always, unowned (if no other tool or controller owns it) or never")
	cmd.Flags().BoolVar(&s.respectOwners, "respect-owners", false, "refuse to change a field that a server-side applier declares, and never remove one")
	completeWith(cmd, "take-over", "helm", "kubectl")
	completeWith(cmd, "adopt", "always", "unowned", "never")
}

func (s *sharingFlags) checkSharing(cmd *cobra.Command) error {
	switch {
	case cmd.Flags().Changed("adopt") && !slices.Contains([]string{"always", "unowned", "never"}, s.adopt):
		return usageError("the adoption policy %q is not always, unowned or never", s.adopt)
	case cmd.Flags().Changed("take-over") && (len(s.takeOver) == 0 || slices.Contains(s.takeOver, "")):
		return usageError("the name of the field manager to take over is empty")
	}
	return nil
}

func (s *sharingFlags) sharingOptions() []applier.Option {
	opts := []applier.Option{applier.Adopt(s.adopt), applier.RespectOwners(s.respectOwners)}
	for _, manager := range s.takeOver {
		opts = append(opts, applier.TakeOver(manager))
	}
	for _, source := range s.takeFrom {
		opts = append(opts, applier.TakeFrom(source))
	}
	return opts
}
