package runner

import (
	"context"
	"strings"

	"github.com/muster/muster/api"
)

// shownLines is how much of a program's output a message quotes.
const shownLines = 5

// plain rewords the one error of Go's own that reaches a message.
func plain(text string) string {
	return strings.ReplaceAll(text, context.DeadlineExceeded.Error(), "the time ran out")
}

// nameWords lists members as a sentence does.
func nameWords(names []string) string {
	switch n := len(names); n {
	case 0:
		return "no member"
	case 1:
		return names[0]
	default:
		return strings.Join(names[:n-1], ", ") + " and " + names[n-1]
	}
}

func problemWords(problems []api.Problem) string {
	if len(problems) == 0 {
		return "no problems"
	}
	words := make([]string, len(problems))
	for i, p := range problems {
		words[i] = p.Code + " (" + p.Message + ")"
	}
	return "these problems: " + strings.Join(words, "; ")
}

// lastWords quotes the end of a tail's lines.
func lastWords(lines []string) string {
	if strings.Join(lines, "") == "" {
		return "and printed nothing"
	}
	return "after printing: " + strings.Join(lines[max(0, len(lines)-shownLines):], " / ")
}
