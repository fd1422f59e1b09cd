package metrics

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/muster/muster/agent/internal/kvstore"
	"github.com/muster/muster/agent/internal/view"
	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/kv"
)

const rules = "../../../packaging/prometheus/"

// cluster is seen from its leader, m0. m1 has crashed and m2 is held.
type cluster int

func (size cluster) Members() api.Members {
	list := api.Members{Self: "m0", Converged: true}
	for i := range int(size) {
		list.Members = append(list.Members, api.Member{Name: fmt.Sprint("m", i), Status: api.Alive, Ready: i == 0 || i > 2})
	}
	list.Members[1].Status = api.Failed
	return list
}

func (cluster) Leader() api.Leader {
	return api.Leader{Leader: new("m0"), Self: true, Token: 1<<53 - 1}
}
func (cluster) Counts() view.Counts { return view.Counts{Leaders: 2, Suspicions: 3, Failures: 1} }

func (cluster) ServiceCounts() []view.ServiceCount {
	return []view.ServiceCount{{Name: "web", Instances: 3, Healthy: 2}}
}

func (cluster) LocalServices() []api.Service {
	return []api.Service{{Name: "web", ID: `web"1`, Healthy: true}, {Name: "web", ID: "web2"}}
}

func (cluster) Locks(context.Context) (api.Locks, error) {
	return api.Locks{Locks: []api.Lock{
		{Name: `night"ly`, Failed: true, Due: time.Unix(900, 0), LastRun: &api.LockRun{Ended: time.UnixMilli(1500)}},
		{Name: "jobs", Standby: []api.LockStandby{{}}},
		{Name: "vip-192.0.2.1", Holder: new("m0"), LastRun: &api.LockRun{Outcome: "expired"}},
		{Name: "vip-fd00::2", LastRun: &api.LockRun{Outcome: "expired"}},
		{Name: "vip-192.0.2.3", LastRun: &api.LockRun{Outcome: "stopped"}},
		{Name: "vip-report", LastRun: &api.LockRun{Outcome: "exit 0"}},
	}}, nil
}

func (cluster) StoreFigures(context.Context) kvstore.Figures {
	return kvstore.Figures{Usage: &kv.Usage{Keys: 3, Bytes: 40}, Calls: map[kvstore.Call]uint64{{Op: "write", Outcome: "store-full"}: 2}}
}

func (cluster) Status(context.Context) api.Status {
	return api.Status{
		Cluster: `a"} 1\`, ClusterID: "9f", Quorum: 2, CaughtUp: true, JunkPackets: 9,
		Voters:   []api.Voter{{Healthy: true}, {}, {Healthy: true}, {State: api.VoterLearner, Healthy: true}},
		Problems: []api.Problem{{Code: "voter-down"}, {Code: "voter-down"}},
	}
}

func fetch(t *testing.T, s Source) string {
	t.Helper()
	w := httptest.NewRecorder()
	Handler(s)(w, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	if w.Code != http.StatusOK {
		t.Fatalf("status %d: %s", w.Code, w.Body)
	}
	return w.Body.String()
}

func TestScrapeShowsTheView(t *testing.T) {
	text := fetch(t, cluster(5))
	for _, line := range []string{
		`members{status="alive"} 4`, `members{status="failed"} 1`, `members{status="left"} 0`, "members_not_ready 1", "ready 1",
		`service_instances{health="healthy",service="web"} 2`, `service_instances{health="unhealthy",service="web"} 1`,
		`service_healthy{id="web\"1",service="web"} 1`, `service_healthy{id="web2",service="web"} 0`,
		"has_leader 1", "is_leader 1", "leader_token 9.007199254740991e+15", "healthy 0", "quorum 2", "failure_tolerance 0",
		`voters{state="healthy"} 2`, `voters{state="unhealthy"} 1`, `voters{state="learner"} 1`, `problems{code="voter-down"} 2`,
		`cluster_info{id="9f",label="a\"} 1\\"} 1`, "junk_packets_total 9",
		"leader_changes_total 2", "member_suspicions_total 3", "member_failures_total 1",
		`lock_last_run_failed{lock="night\"ly"} 1`, `lock_due_timestamp_seconds{lock="night\"ly"} 900`, `lock_last_run_timestamp_seconds{lock="night\"ly"} 1.5`,
		`lock_held{lock="jobs"} 0`, `lock_wanted{lock="jobs"} 1`, `lock_held{lock="vip-192.0.2.1"} 1`,
		`lock_wanted{lock="vip-192.0.2.1"} 0`, `lock_wanted{lock="vip-fd00::2"} 1`, `lock_wanted{lock="vip-192.0.2.3"} 0`, `lock_wanted{lock="vip-report"} 0`,
		`store_used{resource="keys"} 3`, `store_limit{resource="keys"} 20000`, `store_calls_total{op="write",outcome="store-full"} 2`,
	} {
		if !strings.Contains(text, "\nmuster_"+line+"\n") {
			t.Errorf("no line muster_%s", line)
		}
	}
	if problems, err := promlint.New(strings.NewReader(text)).Lint(); err != nil || len(problems) > 0 {
		t.Errorf("lint: %v, %v", problems, err)
	}
}

func TestSeriesDoNotGrowWithTheCluster(t *testing.T) {
	count := func(size cluster) int { return strings.Count(fetch(t, size), "\nmuster_") }
	if small, large := count(3), count(1000); small != large {
		t.Errorf("%d series for 3 members and %d for 1,000", small, large)
	}
}

func TestRulesAndDocsNameRealMetrics(t *testing.T) {
	text := fetch(t, cluster(3))
	for _, path := range []string{rules + "alerts.yml", rules + "dashboard.json", "../../../docs/monitoring.md"} {
		file, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range regexp.MustCompile(`\bmuster_[a-z_]+`).FindAllString(string(file), -1) {
			if !strings.Contains(text, "# TYPE "+name+" ") {
				t.Errorf("%s names %s, which is not served", path, name)
			}
		}
	}
}

func TestAlertsFireWhenTheyShould(t *testing.T) {
	if _, err := exec.LookPath("promtool"); err != nil && os.Getenv("CI") != "true" {
		t.Skip("did not run: promtool is not on PATH")
	}
	for _, args := range [][]string{{"check", "rules", rules + "alerts.yml"}, {"test", "rules", rules + "alerts_test.yml"}} {
		if out, err := exec.Command("promtool", args...).CombinedOutput(); err != nil {
			t.Errorf("promtool %v: %v\n%s", args, err, out)
		}
	}
}
