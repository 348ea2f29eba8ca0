package main

import (
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

func TestTheHelpOfApplyListsEachFlagOnceUnderAHeading(t *testing.T) {
	var out strings.Builder
	a := newApp(strings.NewReader(""), &out, &out)
	if code := a.execute(t.Context(), []string{"apply", "--help"}); code != 0 || !strings.Contains(out.String(), "\nWaiting:\n") {
		t.Fatalf("exit code %d:\n%s", code, &out)
	}
	_, flags, _ := strings.Cut(out.String(), "What to apply:")
	apply := a.applyCommand()
	apply.InitDefaultHelpFlag()
	apply.Flags().AddFlagSet(a.rootCommand().PersistentFlags())
	apply.Flags().VisitAll(func(flag *pflag.Flag) {
		if n := strings.Count(flags, "  --"+flag.Name+" ") + strings.Count(flags, ", --"+flag.Name+" "); n != 1 {
			t.Errorf("--%s is listed %d times", flag.Name, n)
		}
	})
}
