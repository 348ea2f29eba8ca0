package revision

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// historyOf reads runs such as "succeeded failed>1 ?". A number after ">" is a rollback's target, and "?" is a lost header.
func historyOf(runs string) History {
	var h History
	for i, text := range strings.Fields(runs) {
		outcome, target, _ := strings.Cut(text, ">")
		r := Revision{Header: Header{Number: i + 1, Outcome: Outcome(outcome), Digest: "d" + strconv.Itoa(i+1)}}
		if r.RollbackTo, _ = strconv.Atoi(target); text == "?" {
			r.Outcome, r.Damage = "", errors.New("lost")
		}
		h = append(h, r)
	}
	return h
}

func TestTheDefaultTarget(t *testing.T) {
	for runs, want := range map[string]string{
		"succeeded succeeded":                           "1",
		"succeeded failed succeeded":                    "1",
		"succeeded succeeded undone":                    "1",
		"succeeded succeeded undone>1":                  "1",
		"succeeded succeeded succeeded>1":               "2",
		"succeeded succeeded failed":                    "2",
		"succeeded succeeded interrupted":               "2",
		"succeeded succeeded running":                   "2",
		"succeeded succeeded failed undone":             "2",
		"succeeded succeeded succeeded interrupted>1":   "1",
		"succeeded succeeded succeeded failed>1 undone": "1",
		"succeeded succeeded succeeded failed>1 failed": "3",
		"succeeded succeeded interrupted interrupted>2": "2",
		"succeeded ? succeeded":                         "2",
		"succeeded succeeded ?":                         "unknown how its run ended",
		"succeeded ? interrupted":                       "unknown how its run ended",
		"succeeded":                                     "no revision before 1",
		"undone succeeded":                              "no revision before 2",
		"interrupted":                                   "no revision has succeeded",
		"":                                              "no revision has succeeded",
	} {
		number, why, err := historyOf(runs).Target()
		if err != nil && (len(want) == 1 || !strings.Contains(err.Error(), want)) || err == nil && (strconv.Itoa(number) != want || why == "") {
			t.Errorf("%q: got %d, %q, %v; want %s", runs, number, why, err, want)
		}
	}
}

func TestWhenARunAddsNoRevision(t *testing.T) {
	for runs, want := range map[string]bool{
		"succeeded": true, "succeeded undone": true, "succeeded succeeded": false, "succeeded failed": false, "succeeded running": false,
		"succeeded interrupted undone": false, "succeeded ?": false, "undone": false, "": false,
	} {
		if got := historyOf(runs).IsAt("d1"); got != want {
			t.Errorf("%q: got %t", runs, got)
		}
	}
	damaged := historyOf("succeeded")
	if damaged[0].Damage = errors.New("a part is missing"); damaged.IsAt("d1") {
		t.Error("a damaged revision is not stored again")
	}
}

func TestTrimmingKeepsWhatARollbackNeeds(t *testing.T) {
	for _, c := range []struct {
		runs  string
		limit int
		want  string
	}{
		{"succeeded succeeded succeeded", 2, "1"},
		{"succeeded succeeded", 5, ""},
		{"succeeded succeeded undone undone undone", 2, "3"},
		{"succeeded succeeded undone undone undone", 1, "1, 3, 4"},
		{"succeeded succeeded failed undone succeeded", 2, "1, 3"},
		{"succeeded failed failed undone", 1, "2"},
		{"succeeded succeeded succeeded failed>1", 1, "2"},
		{"succeeded succeeded undone>1", 2, ""},
		{"succeeded succeeded interrupted>1 running", 1, ""},
		{"succeeded interrupted interrupted running", 1, "2"},
		{"succeeded failed", 0, "1, 2"},
	} {
		if got := historyOf(c.runs).Excess(c.limit).String(); got != c.want {
			t.Errorf("%q with limit %d: got %q, want %q", c.runs, c.limit, got, c.want)
		}
	}
}

func TestADeletedRevisionIsNeverPassedOver(t *testing.T) {
	for _, c := range []struct {
		runs    string
		deleted int
		want    string
	}{
		{"succeeded succeeded succeeded", 3, "revision 3 has been deleted"},
		{"succeeded succeeded interrupted", 3, "revision 3 has been deleted"},
		{"succeeded succeeded succeeded undone", 3, "revision 3 has been deleted"},
		{"succeeded succeeded succeeded", 2, "revision 2, which came before"},
		{"succeeded succeeded succeeded", 1, "the last that succeeded before revision 3"},
		{"succeeded undone succeeded", 2, "the last that succeeded before revision 3"},
	} {
		h := historyOf(c.runs)
		for i := range h {
			h[i].Previous = h[:i].Previous()
		}
		latest := len(h)
		h = slices.Delete(h, c.deleted-1, c.deleted).WithDeleted(latest)
		if _, why, err := h.Target(); !strings.Contains(fmt.Sprint(why, err), c.want) || h.Next() != latest+1 {
			t.Errorf("%q without %d: got %q, %v, and %d comes next", c.runs, c.deleted, why, err, h.Next())
		}
	}
}

func TestTheDefaultTargetPassesOverWhatWasFailing(t *testing.T) {
	for _, c := range []struct {
		runs    string
		failing []int
		want    string
	}{
		{"succeeded succeeded succeeded", []int{2}, "1 the last that succeeded before revision 3 and was not failing"},
		{"succeeded succeeded succeeded succeeded", []int{2, 3}, "1 the last"},
		{"succeeded succeeded succeeded", []int{1}, "2 the last"},
		{"succeeded succeeded interrupted", []int{2}, "1 the last that was not failing"},
		{"succeeded interrupted", []int{1}, "1 the current one"},
		{"succeeded succeeded", []int{1}, "name the revision to go to"},
	} {
		h := historyOf(c.runs)
		for i := range h {
			if h[i].Previous = h[:i].Previous(); slices.Contains(c.failing, h[i].Previous) {
				h[i].PreviousHealth = Failing
			}
		}
		number, why, err := h.Target()
		if got := fmt.Sprint(number, " ", why, " ", err); !strings.Contains(got, c.want) {
			t.Errorf("%q with %v failing: got %q, want %q", c.runs, c.failing, got, c.want)
		}
	}
}
