package scenario

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/testnet/internal/link"
)

const sample = `members = 3
[flags]
lease = "1s"
tag = { rack = "r1" }
[member.m2]
zone = "b"
tag.disk = "ssd"
[[step]]
after = "10s"
let = { old = "leader" }
loss = { from = "old", to = ["m1", "m2"], rate = 0.25, only = "udp" }
[step.expect]
leader = "rest"
within = "2s"
`

func TestParse(t *testing.T) {
	s, err := Parse("f", []byte(sample))
	if err != nil {
		t.Fatal(err)
	}
	m1, m2, step := s.Members[0].Flags, s.Members[1].Flags, s.Steps[0]
	if m1.Lease != time.Second || len(m1.Tags) != 1 || m2.Zone != "b" || len(m2.Tags) != 2 || m2.Lease != time.Second {
		t.Errorf("flags: %+v and %+v", m1, m2)
	}
	want := &Fault{
		Kind: Loss, Line: 11, Who: Who{"old"}, Groups: []Who{{"m1", "m2"}},
		Rule: link.Rule{Loss: 0.25, Proto: link.UDP}, Detail: "rate 0.25, UDP only",
	}
	if !reflect.DeepEqual(step.Fault, want) || step.After != 10*time.Second || step.Expect.Within != 2*time.Second {
		t.Errorf("step: %+v with %+v and %+v", step, step.Fault, step.Expect)
	}
	windows, err := Parse("f", []byte("\ufeff"+strings.ReplaceAll(sample, "\n", " \t\r\n")))
	if err != nil || !reflect.DeepEqual(windows, s) {
		t.Errorf("as saved on Windows: %+v, %v", windows, err)
	}
}

func TestMistakesAreReportedWithTheirLine(t *testing.T) {
	const step = "members = 3\n\n[[step]]\n"
	const web = step + "add-service.name = 'web'\n"
	for text, want := range map[string]string{
		"":                                            `f:1: the file needs the key "members"`,
		"members = 0":                                 "f:1: members must be a whole number from 1 to 250, not 0",
		"members = 3\nmembers = 4":                    "f:2: this is not valid TOML",
		"members = 3\n[[steps]]":                      `f:2: unknown key "steps" in the file; did you mean "step"?`,
		"members = 3\n[step]":                         "f:2: step must be written [[step]]",
		"members = 3\n[member.m4]":                    `f:2: unknown key "m4" in member; use one of m1, m2, m3`,
		step:                                          "f:3: this step is empty",
		step + "kill = m1":                            "f:4: this is not valid TOML",
		step + `partiton = 1`:                         `f:4: unknown key "partiton" in step; did you mean "partition"?`,
		step + `power_off = "m1"`:                     `did you mean "power-off"?`,
		step + `kill = "Leader"`:                      `f:4: there is no member, label or role "Leader"; did you mean "leader"?`,
		step + "kill = [\n'm1',\n9]":                  `f:6: kill must be a member`,
		step + `kill = "\u001b[2J"`:                   `"\x1b[2J"`,
		step + `after = 5`:                            `f:4: after must be a time such as "500ms"`,
		step + `on = "m1"`:                            `f:4: "on" goes with a command`,
		step + "kill = 'm1'\ndrain = 'm2'":            `f:5: this step already has "kill"`,
		step + `heal = false`:                         "f:4: heal must be true or left out",
		step + `check = "x"`:                          `f:4: "check" belongs at the top`,
		step + `partition = [["m1"]]`:                 "f:4: partition must be two or more groups",
		step + `loss = { rate = 10 }`:                 "f:4: rate must be a number from 0 to 1, not 10",
		step + `loss = { rate = nan }`:                "f:4: rate must be a number",
		step + `loss = { from = "m1" }`:               `f:4: loss needs the key "rate"`,
		step + "kill = 'm1'\nstop = 'm2'":             `f:5: this step already has "kill"`,
		step + "wipe = 'm1'\nfor = '1s'":              `f:5: "for" needs a fault that can be undone`,
		step + `let = { leader = "m1" }`:              `f:4: "leader" cannot be a label`,
		step + `expect = { within = "1s" }`:           "f:4: expect needs a condition",
		step + `expect = { leadr = "m1" }`:            `did you mean "leader"?`,
		step + `break-service = { name = "web" }`:     `f:4: no step has added the service "web"; add it first`,
		step + `add-service = { name = "my web" }`:    "f:4: name must be a DNS label",
		step + `add-service = "web"`:                  "f:4: add-service must be a table with keys among name, on",
		step + `kill = "vip"`:                         `f:4: the role "vip" needs a floating address`,
		step + `expect = { no-vip = true }`:           `f:4: "no-vip" needs a floating address`,
		web + `on = "m1"`:                             `f:5: put "on" inside the braces`,
		web + `expect.serving.webb = "m1"`:            `f:5: no step has added the service "webb"; did you mean "web"?`,
		web + `expect.serving = "m1"`:                 "f:5: serving must be a table such as",
		web + "[vip]\nservice = 'db'":                 `f:6: no step has added the service "db"`,
		web + "[vip]\nttl = '1s'":                     "f:6: ttl must be from 2s to 1h",
		web + "[vip]\npriority.m4 = 1":                `f:6: unknown key "m4" in priority`,
		step + `disk = { of = "m1", is = "slow" }`:    "go together",
		step + "kill = 'a'\n[[step]]\nlet = {a='m1'}": `f:4: there is no member, label or role "a"`,
	} {
		if _, err := Parse("f", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q:\n got %v\nwant %s", text, err, want)
		}
	}
}

func TestNetworksRefuseWhatTheyCannotDo(t *testing.T) {
	for text, able := range map[string][]Network{
		`step = [{ freeze = "m1" }]`:          {Memory, Loopback, Namespaces},
		`step = [{ isolate = "m1" }]`:         {Memory, Namespaces},
		`step = [{ delay = { by = "1ms" } }]`: {Memory},
		`exec = "./app"`:                      {Loopback, Namespaces},
	} {
		s, err := Parse("f", []byte("members = 2\n"+text))
		if err != nil {
			t.Fatal(err)
		}
		var got []Network
		for _, n := range []Network{Memory, Loopback, Namespaces} {
			if err := s.RunsOn(n); err == nil {
				got = append(got, n)
			} else if !strings.HasPrefix(err.Error(), "f:2: ") {
				t.Errorf("%s: %v", text, err)
			}
		}
		if !reflect.DeepEqual(got, able) {
			t.Errorf("%s runs on %v, want %v", text, got, able)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(sample)
	f.Add("members = 2\nstep = [{ bridge = { via = 'm1', sides = [['m2'], 'rest'] }, expect = { failed = 'm1' } }]")
	f.Fuzz(func(t *testing.T, text string) {
		if s, err := Parse("f", []byte(text)); err == nil && len(s.Members) == 0 {
			t.Fatal("accepted a scenario with no members")
		}
	})
}

func TestExpectationIsQuotedWithItsInnerBraces(t *testing.T) {
	const want = `serving = { web = "m1" }`
	step, err := ParseStep("expect = { "+want+" }", []string{"m1"}, []string{"web"})
	if err != nil {
		t.Fatal(err)
	}
	if step.Expect.Text != want {
		t.Errorf("got %q, want %q", step.Expect.Text, want)
	}
}
