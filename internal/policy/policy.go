// Package policy reads what one object asks of a run: when it is written, how
// it is updated, and which of its fields are left to others. It is pure.
package policy

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/health"
	"github.com/davit-k8s/davit/internal/marks"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/stored"
	"github.com/davit-k8s/davit/internal/tree"
)

// Policy is what an object's annotations say. Its zero value is the default.
type Policy struct {
	Step int
	// HasStep is false for an object that may move up to a step that needs it.
	HasStep bool
	After   []Reference
	NoWait  bool
	Update  Update
	Ignore  []Path
	Shared  bool
	// EndsSharing is true if it says that it is not shared, whatever the live object says.
	EndsSharing bool
	// Keep is true if it has the mark of any tool against being deleted.
	Keep        bool
	Restart     Restart
	ForwardOnly bool
}

// Restart says for which changes to its settings a workload's pods are restarted.
type Restart string

// The values of the annotation restart. The default is RestartAuto.
const (
	RestartAuto   Restart = "auto"
	RestartAlways Restart = "always"
	RestartNever  Restart = "never"
)

// Check refuses a value that does not exist, or that does not suit an object.
func (r Restart) Check(id meta.ID) error {
	switch {
	case !slices.Contains([]Restart{"", RestartAuto, RestartAlways, RestartNever}, r):
		return fmt.Errorf("%q is not auto, always or never", r)
	case r != "" && !id.RollsOut():
		return errors.New("only a Deployment, a StatefulSet or a DaemonSet can be restarted")
	}
	return nil
}

// Update says what an apply does to an object that exists.
type Update string

// The values of the annotation update. The default is to patch.
const (
	Never          Update = "never"
	Recreate       Update = "recreate"
	RecreateOrphan Update = "recreate-orphan"
	Once           Update = "once"
	Always         Update = "always"
)

// RunsToSuccess is true for the values that only a Job or a Pod can have.
func (u Update) RunsToSuccess() bool { return u == Once || u == Always }

// Check refuses a value that does not exist, or that does not suit an object.
func (u Update) Check(id meta.ID) error {
	switch {
	case !slices.Contains([]Update{"", Never, Recreate, RecreateOrphan, Once, Always}, u):
		return fmt.Errorf("%q is not never, recreate, recreate-orphan, once or always", u)
	case u.RunsToSuccess() && !id.Is(meta.JobKind) && !id.Is("Pod"):
		return fmt.Errorf("only a Job or a Pod can run %s", u)
	}
	return nil
}

// Reference names an object in the annotation after.
type Reference struct {
	// Kind is as kubectl takes it, such as "Job", "deploy" or "certificates.cert-manager.io".
	Kind string
	// Namespace is empty for that of the object that refers to it.
	Namespace, Name string
}

func (r Reference) String() string {
	return r.Kind + "/" + strings.TrimPrefix(r.Namespace+"/"+r.Name, "/")
}

// Prefix starts the key of each annotation.
const Prefix = stored.Domain + "/"

// The annotations that are also read on their own.
const (
	IgnoreAnnotation      = Prefix + "ignore"
	SharedAnnotation      = Prefix + "shared"
	RestartAnnotation     = Prefix + "restart"
	ForwardOnlyAnnotation = Prefix + "forward-only"
)

// readers holds how each annotation is read, by the rest of its key.
var readers = map[string]func(p *Policy, value string, id meta.ID) error{
	"step": func(p *Policy, value string, _ meta.ID) error {
		step, err := strconv.ParseInt(value, 10, 32)
		if p.Step, p.HasStep = int(step), true; err != nil {
			return fmt.Errorf("%q is not an integer of 32 bits", value)
		}
		return nil
	},
	"after": func(p *Policy, value string, _ meta.ID) (err error) {
		p.After, err = parseReferences(value)
		return err
	},
	"wait": func(p *Policy, value string, _ meta.ID) error {
		p.NoWait = value == "false"
		return checkBoolean(value)
	},
	"update": func(p *Policy, value string, id meta.ID) error {
		if p.Update = Update(value); value == "" {
			return errors.New("it is empty")
		}
		return p.Update.Check(id)
	},
	"ignore": func(p *Policy, value string, id meta.ID) (err error) {
		p.Ignore, err = ParsePaths(value, id)
		return err
	},
	"shared": func(p *Policy, value string, _ meta.ID) error {
		p.Shared, p.EndsSharing = value == "true", value == "false"
		return checkBoolean(value)
	},
	"restart": func(p *Policy, value string, id meta.ID) error {
		if p.Restart = Restart(value); value == "" {
			return errors.New("it is empty")
		}
		return p.Restart.Check(id)
	},
	"forward-only": func(p *Policy, value string, _ meta.ID) error {
		p.ForwardOnly = value == "true"
		return checkBoolean(value)
	},
	"keep": func(*Policy, string, meta.ID) error { return nil }, // It is read with the marks of other tools.
}

func checkBoolean(value string) error {
	if value != "true" && value != "false" {
		return fmt.Errorf("%q is not true or false", value)
	}
	return nil
}

// readElsewhere are the other annotations that davit knows under its prefix.
var readElsewhere = []string{health.ReadyAnnotation, health.FailedAnnotation, stored.MemberAnnotation, stored.TakenFromAnnotation, stored.CanaryAnnotation}

// Problem is an annotation with a bad value.
type Problem struct {
	Key string
	Err error
}

func (p *Problem) Error() string { return "the annotation " + p.Key + ": " + p.Err.Error() }

// Of reads an object's annotations. It returns a warning for each key under davit's
// prefix that it does not know, and the first bad value as a [*Problem].
func Of(obj tree.Object) (p Policy, warnings []string, err error) {
	annotations := tree.Map(obj, "metadata", "annotations")
	var keys []string
	for key := range annotations {
		if strings.HasPrefix(key, Prefix) && !slices.Contains(readElsewhere, key) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	for _, key := range keys {
		read, known := readers[strings.TrimPrefix(key, Prefix)]
		if !known {
			warnings = append(warnings, fmt.Sprintf("the annotation %q means nothing to davit, which knows %s, ready and failed",
				key, strings.Join(slices.Sorted(maps.Keys(readers)), ", ")))
		} else if err := read(&p, strings.TrimSpace(tree.String(annotations, key)), meta.IDOf(obj)); err != nil {
			return Policy{}, nil, &Problem{key, err}
		}
	}
	p.Keep = marks.WhyKept(obj) != ""
	return p, warnings, nil
}

func parseReferences(text string) ([]Reference, error) {
	var references []Reference
	for _, item := range splitList(text) {
		parts := strings.Split(item, "/")
		if len(parts) < 2 || len(parts) > 3 || slices.Contains(parts, "") || strings.ContainsAny(item, " \t") || meta.CheckName(parts...) != nil {
			return nil, fmt.Errorf("%q is not KIND/NAME or KIND/NAMESPACE/NAME", item)
		}
		r := Reference{Kind: parts[0], Name: parts[len(parts)-1]}
		if len(parts) == 3 {
			r.Namespace = parts[1]
		}
		references = append(references, r)
	}
	if len(references) == 0 {
		return nil, errors.New("it names no object")
	}
	return references, nil
}

// splitList splits at the commas and line ends outside brackets, and drops what is blank.
func splitList(text string) []string {
	depth := 0
	items := strings.FieldsFunc(text, func(r rune) bool {
		switch r {
		case '[':
			depth++
		case ']':
			depth--
		}
		return depth <= 0 && (r == ',' || r == '\n')
	})
	for i := range items {
		items[i] = strings.TrimSpace(items[i])
	}
	return slices.DeleteFunc(items, func(item string) bool { return item == "" })
}

// IsShared reports whether an object has the annotation shared.
func IsShared(obj tree.Object) bool {
	return strings.TrimSpace(tree.Annotation(obj, SharedAnnotation)) == "true"
}

// IsForwardOnly reports whether an object has the annotation forward-only.
func IsForwardOnly(obj tree.Object) bool {
	return strings.TrimSpace(tree.Annotation(obj, ForwardOnlyAnnotation)) == "true"
}

// Shares reports whether an object is shared once the policy has been applied to live, which may be nil.
// Other sets may rely on it, so leaving the annotation out does not end that.
func (p Policy) Shares(live tree.Object) bool { return p.Shared || IsShared(live) && !p.EndsSharing }

// Names reports whether the reference gives a kind or its resource, with or without the group. It knows no short names.
func (r Reference) Names(kind schema.GroupKind, resource string) bool {
	name, group, hasGroup := strings.Cut(r.Kind, ".")
	return (strings.EqualFold(name, kind.Kind) || name == resource) && (!hasGroup || group == kind.Group)
}
