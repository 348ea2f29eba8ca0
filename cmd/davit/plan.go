package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/davit-k8s/davit/applier"
)

// planFlags is the flags that name a saved plan.
type planFlags struct {
	expectFile, saveFile string
	// expected is nil until it has been read.
	expected *applier.Plan
}

func (p *planFlags) addPlanFlag(cmd *cobra.Command) {
	cmd.Flags().StringVar(&p.expectFile, "plan", "", "do no more than the plan in this `file` shows, which diff --save-plan has written")
	_ = cmd.MarkFlagFilename("plan", "json")
}

func (p *planFlags) addSavePlanFlag(cmd *cobra.Command) {
	cmd.Flags().StringVar(&p.saveFile, "save-plan", "", "write the plan to this `file`, for review and for apply --plan")
	_ = cmd.MarkFlagFilename("save-plan", "json")
}

// checkPlan refuses an empty name, as from a variable that is not set, since the run would then be held to nothing.
func (p *planFlags) checkPlan(cmd *cobra.Command) error {
	for flag, file := range map[string]string{"plan": p.expectFile, "save-plan": p.saveFile} {
		if cmd.Flags().Changed(flag) && (file == "" || file == "-") {
			return usageError("--%s needs the name of a file", flag)
		}
	}
	return nil
}

func (p *planFlags) readPlan() error {
	if p.expectFile == "" {
		return nil
	}
	data, err := os.ReadFile(p.expectFile)
	if err != nil {
		return fmt.Errorf("reading the plan: %w", err)
	}
	if data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data); err == nil {
		p.expected = &applier.Plan{}
		err = p.expected.UnmarshalJSON(data)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", p.expectFile, err)
	}
	return nil
}

func (p *planFlags) planOptions() []applier.Option {
	if p.expected == nil {
		return nil
	}
	return []applier.Option{applier.Expect(p.expected)}
}

func (p *planFlags) savePlan(plan *applier.Plan) error {
	if p.saveFile == "" {
		return nil
	}
	if plan.Cluster == (applier.PlannedCluster{}) {
		return errors.New("no plan is saved, since it could not name its cluster; that takes the right to get the ConfigMap kube-root-ca.crt or the Namespace kube-public")
	}
	var text bytes.Buffer
	err := encodeJSON(&text, plan)
	if err == nil {
		err = replaceFile(p.saveFile, text.Bytes())
	}
	if err != nil {
		return fmt.Errorf("saving the plan as %s: %w", p.saveFile, err)
	}
	return nil
}

// replaceFile leaves a file wholly old or wholly new. Like a temporary file, the new one is for its owner alone.
func replaceFile(path string, data []byte) error {
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return errors.New("it exists and is no regular file")
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".davit-plan-")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(data)
	if err = errors.Join(err, file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}
