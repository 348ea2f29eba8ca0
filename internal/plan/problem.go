package plan

// Problem is a reason why a run does not start.
type Problem struct {
	// Object is the index of the object at fault. It is -1 for the run as a whole.
	Object int
	// Field may be empty.
	Field string
	Err   error
	// First is the index of an earlier declaration of that object, or -1.
	First int
	// IsUnread is true if the object could not be read, which is no fault of its declaration.
	IsUnread bool
}

type problem struct {
	subject, first *subject
	field          string
	err            error
	isUnread       bool
}

// refuse notes a problem with an object, or with the whole run if s is nil. Planning goes on, so that all problems are listed.
func (d *Draft) refuse(s *subject, err error) { d.refuseField(s, "", err) }

func (d *Draft) refuseField(s *subject, field string, err error) {
	d.problems = append(d.problems, problem{subject: s, field: field, err: err})
}

// halt is refuse for a problem that leaves the later rules nothing to go by.
func (d *Draft) halt(s *subject, err error) {
	d.refuse(s, err)
	d.isHalted = true
}

// haltUnread is halt for a read that has failed.
func (d *Draft) haltUnread(s *subject, err error) {
	d.problems, d.isHalted = append(d.problems, problem{subject: s, err: err, isUnread: true}), true
}

// haltIfRefused spares a run that will not start the reads of the later rules.
func haltIfRefused(d *Draft) { d.isHalted = len(d.problems) > 0 }

func (d *Draft) listProblems() []Problem {
	if len(d.problems) == 0 {
		return nil
	}
	places := make(map[*subject]int, len(d.subjects))
	for i, s := range d.subjects {
		places[s] = i + 1
	}
	problems := make([]Problem, len(d.problems))
	for i, p := range d.problems {
		problems[i] = Problem{Object: places[p.subject] - 1, First: places[p.first] - 1, Field: p.field, Err: p.err, IsUnread: p.isUnread}
	}
	return problems
}
