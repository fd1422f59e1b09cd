package metrics

import (
	"net/netip"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/muster/muster/api"
)

func (out scrape) locks(locks []api.Lock) {
	for _, l := range locks {
		gauge := func(name, help string, value float64) {
			out.send(prometheus.GaugeValue, name, help, value, prometheus.Labels{"lock": l.Name})
		}
		gauge("lock_held", "1 if the lock has a holder.", oneIf(l.Holder != nil))
		gauge("lock_wanted", "1 if a program wants the lock and does not hold it, or it is an address that was not stopped on purpose.", oneIf(isWanted(l)))
		gauge("lock_last_run_failed", "1 if the last run that started has failed, or was a retry that left a later key failed.", oneIf(l.Failed))
		if l.LastRun != nil && !l.LastRun.Ended.IsZero() {
			gauge("lock_last_run_timestamp_seconds", "When the lock's last run ended.", seconds(l.LastRun.Ended))
		}
		if !l.Due.IsZero() {
			gauge("lock_due_timestamp_seconds", "When the next run should have ended, by the last one's --overdue.", seconds(l.Due))
		}
	}
}

// isWanted agrees with the status page. When every host of an address has died, nobody is left to wait for it.
func isWanted(l api.Lock) bool {
	abandoned := l.Holder == nil && isAddress(l.Name) && l.LastRun != nil && l.LastRun.Outcome != "stopped"
	return abandoned || len(l.Waiters)+len(l.Standby) > 0
}

// isAddress recognises the name that "muster vip" gives its lock. A job may be called vip-report.
func isAddress(lock string) bool {
	address, found := strings.CutPrefix(lock, "vip-")
	_, err := netip.ParseAddr(address)
	return found && err == nil
}

func seconds(t time.Time) float64 { return float64(t.UnixMilli()) / 1000 }

func oneIf(set bool) float64 {
	if set {
		return 1
	}
	return 0
}
