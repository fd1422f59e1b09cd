package chaos

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/muster/muster/testnet/internal/scenario"
)

func TestSchedulesRepeatAndSuitTheirNetwork(t *testing.T) {
	for _, network := range []scenario.Network{scenario.Memory, scenario.Loopback, scenario.Namespaces} {
		for seed := range uint64(50) {
			schedule := Random(seed, network, 0, time.Minute)
			s, err := schedule.Scenario("chaos")
			if err == nil {
				err = s.RunsOn(network)
			}
			if err != nil {
				t.Fatalf("%v in\n%v", err, schedule)
			}
			if again := Random(seed, network, schedule.Members, time.Minute); again.String() != schedule.String() {
				t.Fatalf("seed %d gave two schedules", seed)
			}
		}
	}
}

func TestShrinkKeepsOnlyTheStepsThatMatter(t *testing.T) {
	var s Schedule
	for i := range 40 {
		s.Steps = append(s.Steps, strconv.Itoa(i))
	}
	needed, runs := []string{"3", "21", "22"}, 0
	fails := func(s Schedule) bool {
		runs++
		return !slices.ContainsFunc(needed, func(step string) bool { return !slices.Contains(s.Steps, step) })
	}
	if got := Shrink(s, 100, fails); !slices.Equal(got.Steps, needed) {
		t.Errorf("kept %v, want %v", got.Steps, needed)
	}
	runs = 0
	if got := Shrink(s, 5, fails); runs != 5 || !fails(got) {
		t.Errorf("a budget of 5 made %d runs and kept %v", runs, got.Steps)
	}
}
