package link

import "slices"

// Others returns the members of all that are not among names.
func Others(all []string, names ...string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(n string) bool { return slices.Contains(names, n) })
}

// BothWays returns the rule and its mirror image.
func BothWays(r Rule) []Rule {
	back := r
	back.From, back.To = r.To, r.From
	return []Rule{r, back}
}

// Partition cuts every link between members that share no group. Groups may
// overlap, which makes bridges and stars. A member in no group keeps its links.
func Partition(groups ...[]string) []Rule {
	var all []string
	homes := map[string][]int{}
	for i, group := range groups {
		for _, name := range group {
			if homes[name] == nil {
				all = append(all, name)
			}
			homes[name] = append(homes[name], i)
		}
	}
	// Members of the same groups share a rule, so a large split takes few.
	var rules []Rule
	for _, name := range all {
		i := slices.IndexFunc(rules, func(r Rule) bool { return slices.Equal(homes[r.From[0]], homes[name]) })
		if i >= 0 {
			rules[i].From = append(rules[i].From, name)
			continue
		}
		strangers := all
		for _, home := range homes[name] {
			strangers = Others(strangers, groups[home]...)
		}
		rules = append(rules, Rule{From: []string{name}, To: strangers, Loss: 1})
	}
	return slices.DeleteFunc(rules, func(r Rule) bool { return len(r.To) == 0 })
}

// Hits reports whether the rule applies to packets of one kind on one link.
func (r Rule) Hits(from, to string, proto Proto) bool {
	return from != to && (r.Proto == All || r.Proto == proto) && slices.Contains(r.From, from) && slices.Contains(r.To, to)
}
