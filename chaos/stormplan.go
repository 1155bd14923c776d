package chaos

import (
	"math"
	"math/rand/v2"
	"slices"
	"time"
)

// blow is one step of a storm, as the seed fixes it. Whom it hits depends on
// the state of the cluster when it falls.
type blow struct {
	after time.Duration // since the previous blow
	fault *fault
	aim   aim
	lasts time.Duration
	dice  uint64 // seeds the choices that are left
}

// aim is the kind of node that a blow is for. If there is none, any will do.
type aim uint8

const (
	anyNode aim = iota
	theSteward
	aVoter
	aLearner  // it is receiving a range
	aSource   // it is sending one
	anHeir    // it stands in for a range's proper primary
	theLatest // the previous blow's victim
	aims
)

// plan draws the blows that fall within d.
func plan(rng *rand.Rand, faults []*fault, d time.Duration) []blow {
	var deck []*fault
	for _, f := range faults {
		deck = append(deck, slices.Repeat([]*fault{f}, f.weight)...)
	}
	var blows []blow
	for at, moving := time.Duration(0), false; ; {
		b := blow{
			after: between(rng, 800*time.Millisecond, 4*time.Second),
			fault: deck[rng.IntN(len(deck))],
			aim:   aim(rng.IntN(int(aims))),
			lasts: between(rng, time.Second, 7*time.Second),
			dice:  rng.Uint64(),
		}
		// Most faults last long enough for a failover. The rest end in the middle of one.
		if rng.IntN(3) == 0 {
			b.lasts = between(rng, 20*time.Millisecond, 2*time.Second)
		}
		// Many blows follow closely, while the last one's failover or move is under way.
		if len(blows) > 0 && (moving || rng.IntN(5) < 2) {
			b.after = between(rng, time.Millisecond, time.Second)
		}
		if moving {
			b.aim = []aim{aLearner, aSource, theSteward}[rng.IntN(3)]
		}
		if at += b.after; at > d {
			return blows
		}
		blows, moving = append(blows, b), b.fault.moves
	}
}

// between draws a duration whose every order of magnitude is equally likely.
func between(rng *rand.Rand, least, most time.Duration) time.Duration {
	d := float64(least) * math.Pow(float64(most)/float64(least), rng.Float64())
	return time.Duration(d).Round(time.Millisecond)
}
