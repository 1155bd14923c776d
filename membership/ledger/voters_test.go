package ledger

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/onehop-go/onehop/ring"
)

// roster reads members, numbered from 1, such as "vd@a": v votes, d is down,
// l is leaving, m is in memory, and the zone follows the @.
func roster(text string) (members []ring.Member) {
	for i, word := range strings.Fields(text) {
		m := member(ring.NodeID(i + 1))
		word, m.Zone, _ = strings.Cut(word, "@")
		m.Voter, m.Down, m.Volatile = strings.Contains(word, "v"), strings.Contains(word, "d"), strings.Contains(word, "m")
		if strings.Contains(word, "l") {
			m.Phase = ring.Leaving
		}
		members = append(members, m)
	}
	return members
}

func TestChooseVoters(t *testing.T) {
	for name, tc := range map[string]struct {
		members string
		outlook outlook
		want    ids
	}{
		"two members":                  {"- v", outlook{}, ids{2}},
		"a down member is no learner":  {"v - d", outlook{}, ids{1}},
		"a down member counts":         {"v v v d - -", outlook{}, ids{1, 2, 3, 5, 6}},
		"never four":                   {"v v v d -", outlook{}, ids{1, 2, 3}},
		"a down voter stays":           {"v vd v", outlook{}, ids{1, 2, 3}},
		"a down voter is replaced":     {"v vd v -", outlook{}, ids{1, 3, 4}},
		"most must be up":              {"vl vl v vd vd", outlook{}, ids{3}},
		"the last voter cannot leave":  {"vl d", outlook{}, ids{1}},
		"the leader keeps its vote":    {"vl v v", outlook{leader: 3}, ids{3}},
		"the leader is up":             {"v vd v -", outlook{leader: 2}, ids{1, 2, 3}},
		"a silent voter goes first":    {"vl v v", outlook{leader: 1, silent: ids{2}}, ids{3}},
		"a learner keeps its turn":     {"v v vl - -", outlook{learners: ids{5}}, ids{1, 2, 5}},
		"a shunned member waits":       {"v v vl - -", outlook{shunned: ids{4}}, ids{1, 2, 5}},
		"disks before memory":          {"v v vl m -", outlook{}, ids{1, 2, 5}},
		"a replacement keeps the zone": {"v@a v@b vl@c @a @c", outlook{}, ids{1, 2, 5}},
		"five over three zones":        {"v@a v@a v@a @b @b @c @a", outlook{}, ids{1, 2, 4, 5, 6}},
	} {
		if got := chooseVoters(roster(tc.members), tc.outlook); !slices.Equal(got, tc.want) {
			t.Errorf("%s: got %v, want %v", name, got, tc.want)
		}
	}
}

// Otherwise votes would move for ever, or VotersComplete disagree with the leader.
func TestChosenVotersSatisfyEveryLeader(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	for range 3000 {
		var text string
		for range 1 + rng.IntN(9) {
			for _, flag := range "vdlm" {
				if rng.IntN(3) == 0 {
					text += string(flag)
				}
			}
			text += "@" + string(rune('a'+rng.IntN(4))) + " "
		}
		members := roster(text)
		chosen := chooseVoters(members, outlook{})
		leaders := ids{0}
		for i, m := range members {
			if members[i].Voter = slices.Contains(chosen, m.ID); members[i].Voter && !m.Down {
				leaders = append(leaders, m.ID)
			}
		}
		for _, leader := range leaders {
			if again := chooseVoters(members, outlook{leader: leader}); !slices.Equal(again, chosen) {
				t.Fatalf("%s: chose %v, then leader %v chose %v", text, chosen, leader, again)
			}
		}
	}
}
