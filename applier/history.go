package applier

import "github.com/davit-k8s/davit/internal/revision"

type (
	// History is the number of revisions that a [Set] keeps. By default it keeps none. The set remembers the
	// number, so later runs need not repeat the option, and History(0) deletes the revisions. The revisions of
	// failed runs count too, but with a History above 1 they never push out the default target of a [Rollback].
	//
	// Revisions are stored in Secrets in the set's namespace, so the run needs permission to write those. Whoever
	// can read them can read every declaration of the set, with the values of its Secrets in that namespace. Those of any other
	// are stored in their own.
	//
	// [Applier.Run] and [Rollback] take it. [Resume] and [Abort] refuse it. [Disown] refuses it above zero.
	History int
	// Message says what a run is for, and is stored in the revision that the run adds. A new Message alone adds no
	// revision.
	//
	// [Applier.Run], [Rollback] and [Resume] take it.
	Message string
	// Author says who made a run, and is stored in the revision that the run adds. The default is the user name
	// under which the API server knows the client.
	//
	// [Applier.Run], [Rollback] and [Resume] take it.
	Author string
)

func (v History) to(o *Options) { o.History = new(int(v)) }
func (v Message) to(o *Options) { o.Message = string(v) }
func (v Author) to(o *Options)  { o.Author = string(v) }

func (o Options) checkHistory() []error {
	var problems []error
	switch {
	case o.History == nil:
	case *o.History < 0:
		problems = append(problems, notValid("the history of %d revisions is negative", *o.History))
	case *o.History > 0 && o.Set == "":
		problems = append(problems, notValid("a history needs a set, and none is named"))
	}
	if max(len(o.Message), len(o.Author)) > revision.LongestText {
		problems = append(problems, notValid("a revision's message and its author may each hold %d bytes", revision.LongestText))
	}
	return problems
}
