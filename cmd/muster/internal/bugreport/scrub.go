package bugreport

import (
	"bytes"
	"encoding/json"
	"regexp"
	"strings"
)

const leftOut = "[left out]"

// quotation matches the end of a sentence in which muster may quote a check, as in
// "service web is not healthy (what the check printed)".
var quotation = regexp.MustCompile(`(?s)(not ready|not healthy|unhealthy|fails its check|is flapping)\s*[:(].*`)

func withoutQuotation(sentence string) string {
	return quotation.ReplaceAllString(sentence, "$1 "+leftOut)
}

// ownOutcome matches the words with which muster itself releases a lock.
var ownOutcome = regexp.MustCompile(`(?s)^(let go: .*|exit \d+(: crashed \([\w /-]+\))?|done|failed|lost|expired|killed|stopped|never started)`)

// scrubOutcome keeps only those, since a program may release with any text, such as its last error.
func scrubOutcome(outcome string) string {
	own := ownOutcome.FindString(outcome)
	if own == outcome {
		return withoutQuotation(own)
	}
	return strings.TrimSpace(own + " " + leftOut)
}

// scrubbed returns an answer as JSON, without the text that programs supply. A
// check can print a password, and a tag can hold one.
func scrubbed[Answer any](answer Answer, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	data, err := json.Marshal(answer)
	if err != nil {
		return nil, err
	}
	// The rules go by the names of fields, so that they cover types that are added later.
	var tree any
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.UseNumber()
	if err := dec.Decode(&tree); err != nil {
		return nil, err
	}
	data, err = json.MarshalIndent(scrub(tree), "", "  ")
	return append(data, '\n'), err
}

func scrub(node any) any {
	switch node := node.(type) {
	case string:
		return withoutQuotation(node)
	case []any:
		for i := range node {
			node[i] = scrub(node[i])
		}
	case map[string]any:
		scrubObject(node)
	}
	return node
}

func scrubObject(object map[string]any) {
	// Beside a reason, which is one word, the message is the program's own.
	_, hasReason := object["reason"]
	for name, value := range object {
		pairs, isMap := value.(map[string]any)
		list, isList := value.([]any)
		text, _ := value.(string)
		switch {
		case value == "":
		case name == "outcome":
			object[name] = scrubOutcome(text)
		case name == "output", name == "message" && hasReason:
			object[name] = leftOut
		case isMap && (name == "tags" || name == "meta" || name == "eligible"):
			for key := range pairs {
				pairs[key] = leftOut
			}
		case isList && name == "tags": // A service's.
			for i := range list {
				list[i] = leftOut
			}
		default:
			object[name] = scrub(value)
		}
	}
}
