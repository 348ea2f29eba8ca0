package meta

import (
	"fmt"

	jujuerrors "github.com/juju/errors"
	"k8s.io/client-go/rest"
)

// CheckName refuses names that would change the meaning of a URL.
func CheckName(names ...string) error {
	for _, name := range names {
		if problems := rest.IsValidPathSegmentName(name); len(problems) > 0 {
			return jujuerrors.WithType(fmt.Errorf("the name %q %s", name, problems[0]), jujuerrors.NotValid)
		}
	}
	return nil
}
