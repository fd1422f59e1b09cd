package main

import "testing"

func TestTagThatIsNotUTF8IsRefused(t *testing.T) {
	for _, pair := range []string{"city=K\xf6ln", "\xff=1"} {
		if tags, err := parseTags("--set", []string{pair}); exitCode(err) != exitUsage {
			t.Errorf("%q gave %q, %v; want wrong usage", pair, tags, err)
		}
	}
}
