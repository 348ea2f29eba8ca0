package journal

import (
	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/meta"
)

// NoteAttempt keeps a target that an Apply has worked out.
func (j *Journal) NoteAttempt(id meta.ID, attempt goal.Attempt) {
	defer j.lock()()
	j.attempts[id] = append(j.attempts[id], attempt)
}

// TakeAttempts returns the attempts on an object, oldest first, and forgets them.
func (j *Journal) TakeAttempts(id meta.ID) []goal.Attempt {
	defer j.lock()()
	attempts := j.attempts[id]
	delete(j.attempts, id)
	return attempts
}
