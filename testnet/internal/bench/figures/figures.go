// Package figures sums measurements up, and writes them for people.
package figures

import (
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/muster/muster/testnet/internal/bench/cluster"
)

// Markdown pads the columns, so that the table also reads well in a terminal.
func Markdown(lines [][]string) string {
	widths, rule := make([]int, len(lines[0])), make([]string, len(lines[0]))
	for i := range widths {
		for _, line := range lines {
			widths[i] = max(widths[i], utf8.RuneCountInString(line[i]))
		}
		rule[i] = strings.Repeat("-", widths[i])
	}
	var out strings.Builder
	for _, line := range slices.Concat(lines[:1], [][]string{rule}, lines[1:]) {
		for i, text := range line {
			fmt.Fprintf(&out, "| %-*s ", widths[i], text)
		}
		out.WriteString("|\n")
	}
	return out.String()
}

// Median needs at least one sample. A wait that ran out has no known length,
// so it is not averaged with its neighbour into a time that looks measured.
func Median(samples []time.Duration) time.Duration {
	sorted := slices.Sorted(slices.Values(samples))
	lower, upper := sorted[(len(sorted)-1)/2], sorted[len(sorted)/2]
	if upper >= cluster.Timeout {
		return upper
	}
	return (lower + upper) / 2
}

// Percentile goes by nearest rank, so it is always a time that was measured.
func Percentile(samples []time.Duration, p int) time.Duration {
	return slices.Sorted(slices.Values(samples))[(len(samples)*p+99)/100-1]
}

// Duration keeps about three digits, and says so when a wait ran out.
func Duration(d time.Duration) string {
	switch {
	case d >= cluster.Timeout:
		return fmt.Sprintf("over %.0f s", cluster.Timeout.Seconds())
	case d >= time.Second:
		return fmt.Sprintf("%.2f s", d.Seconds())
	case d >= 20*time.Millisecond:
		return fmt.Sprintf("%.0f ms", d.Seconds()*1000)
	}
	return fmt.Sprintf("%.1f ms", d.Seconds()*1000)
}

// Ratio is how many times one figure is another.
func Ratio(r float64) string {
	if r >= 10 {
		return fmt.Sprintf("%.0f×", r)
	}
	return fmt.Sprintf("%.2f×", r)
}
