package scenario

import (
	"errors"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

// value is a TOML value that knows its key and line, which decoding into
// structs would lose.
type value struct {
	key  string
	line int
	kind unstable.Kind // Every table is Table, and every list is Array.
	text string
	// items holds a list's values, or a table's in the order written.
	items []*value
}

func (v *value) child(key string) *value {
	for _, item := range v.items {
		if item.key == key {
			return item
		}
	}
	return nil
}

// String writes the value for people, on one line.
func (v *value) String() string {
	parts := make([]string, len(v.items))
	for i, item := range v.items {
		if parts[i] = item.String(); v.kind == unstable.Table {
			parts[i] = item.key + " = " + parts[i]
		}
	}
	switch v.kind {
	case unstable.Table:
		return "{ " + strings.Join(parts, ", ") + " }"
	case unstable.Array:
		return "[" + strings.Join(parts, ", ") + "]"
	case unstable.String:
		return strconv.Quote(v.text)
	}
	return v.text
}

func parseTree(file string, data []byte) (*value, error) {
	// The decoder finds what the bare parser does not, such as a repeated key.
	if err := toml.Unmarshal(data, &map[string]any{}); err != nil {
		line := 1
		if at, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ = at.Position()
		}
		message := strconv.Quote(strings.TrimPrefix(err.Error(), "toml: "))
		return nil, &Error{file, line, "this is not valid TOML: " + strings.ReplaceAll(message[1:len(message)-1], `\"`, `"`)}
	}
	b := treeBuilder{line: 1}
	b.parser.Reset(data)
	root := &value{key: "the file", line: 1, kind: unstable.Table}
	for table := root; b.parser.NextExpression(); {
		switch e := b.parser.Expression(); e.Kind {
		case unstable.KeyValue:
			b.fill(b.descend(table, e), e.Value())
		case unstable.Table:
			table = b.descend(root, e)
		case unstable.ArrayTable:
			list := b.descend(root, e)
			table = &value{key: list.key, line: b.line, kind: unstable.Table}
			list.kind, list.items = unstable.Array, append(list.items, table)
		}
	}
	return root, b.parser.Error()
}

type treeBuilder struct {
	parser       unstable.Parser
	line, offset int
}

// advance moves the line count up to a node. Nodes come in the file's order.
func (b *treeBuilder) advance(n *unstable.Node) {
	if at := int(n.Raw.Offset); at > b.offset {
		b.line += strings.Count(string(b.parser.Data()[b.offset:at]), "\n")
		b.offset = at
	}
}

// descend follows a dotted key, and makes the tables on its way.
func (b *treeBuilder) descend(at *value, keyed *unstable.Node) *value {
	for parts := keyed.Key(); parts.Next(); {
		b.advance(parts.Node())
		if at.kind == unstable.Array {
			at = at.items[len(at.items)-1]
		}
		key := string(parts.Node().Data)
		next := at.child(key)
		if next == nil {
			next = &value{key: key, line: b.line, kind: unstable.Table}
			at.items = append(at.items, next)
		}
		at = next
	}
	return at
}

func (b *treeBuilder) fill(v *value, n *unstable.Node) {
	switch v.kind = n.Kind; n.Kind {
	case unstable.InlineTable:
		v.kind = unstable.Table
		for pairs := n.Children(); pairs.Next(); {
			b.fill(b.descend(v, pairs.Node()), pairs.Node().Value())
		}
	case unstable.Array:
		for items := n.Children(); items.Next(); {
			b.advance(items.Node())
			item := &value{key: v.key, line: b.line}
			b.fill(item, items.Node())
			v.items = append(v.items, item)
		}
	default:
		v.text = string(n.Data)
	}
}
