package pi

import (
	"cmp"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/internal/jsonl"
	"github.com/agentotel/agentotel/internal/jsonscan"
	"github.com/agentotel/agentotel/source"
)

// searchBytes is how far from each end of a long line its bulk is looked for.
const searchBytes = 512

// readTool reports whether the line had isError, which an end that was truncated would lack.
func (p *parser) readTool(eventType event.Type, line string) (hasOutcome bool) {
	e := &p.event
	e.Type = eventType
	var arguments, result gjson.Result
	if before, inner, after, found := cutResult(line); found {
		line, result = before+after, gjson.Result{Type: gjson.JSON, Raw: inner}
	}
	scanner := jsonscan.New(line)
	for name := range scanner.IterateMembers {
		switch name {
		case "args":
			arguments = scanner.ReadValue()
		case "result":
			result = scanner.ReadValue()
		default:
			hasOutcome = hasOutcome || name == "isError"
			readToolField(e, name, &scanner)
		}
	}
	p.detectAbort(e, result.Raw)
	// A search for the name is many times faster than parsing a result that has no usage.
	if strings.Contains(result.Raw, `usage"`) {
		e.Request.Usage = parseUsage(result.Get("usage"))
		if p.isLive() {
			readChildUsage(e, result.Raw)
		}
	}
	switch captures := source.GetCaptures(p.sink); {
	case eventType == event.ToolStart && captures&event.ToolArguments != 0:
		e.AppendContent(event.ToolArguments, arguments.Raw)
	case eventType == event.ToolEnd && captures&event.ToolResults != 0:
		e.AppendContent(event.ToolResults, jsonl.JoinText(result.Get("content")))
	}
	return hasOutcome
}

// isLive reports whether the last request was made while this decoder existed. A recording keeps pi's own totals, which lack the children.
func (p *parser) isLive() bool {
	return !p.keys.lastRequestTime.Before(p.createdAt) && time.Until(p.keys.lastRequestTime) < time.Minute
}

// readChildUsage covers pi's example sub-agent tool, and those derived from it, which report each child's usage only
// in their details. result is that of the call that end closes. sumSubAgentUsage in pi/extension/src/fields.ts does the same.
func readChildUsage(end *event.Event, result string) {
	if end.Tool.Name != "subagent" || end.Request.Usage != (event.Usage{}) {
		return
	}
	for _, child := range gjson.Get(result, "details.results.#.usage").ForEach {
		usage := parseUsage(child)
		usage.CostUSD = cmp.Or(usage.CostUSD, child.Get("cost").Float()) // a number, where a request's is an object
		end.Request.Usage.Add(usage)
	}
}

// cutResult takes the result out of a long line without walking it, if the line
// is laid out as pi does it: scalar members, the result, isError, scalar members.
// Neither key can be matched inside a string, where its quotes would be escaped.
func cutResult(line string) (before, result, after string, found bool) {
	const resultKey = `,"result":`
	if len(line) <= 2*searchBytes {
		return "", "", "", false
	}
	start, end := strings.Index(line[:searchBytes], resultKey+"{"), strings.LastIndex(line[len(line)-searchBytes:], `},"isError":`)
	if start < 0 || end < 0 {
		return "", "", "", false
	}
	end += len(line) - searchBytes + len("}")
	before, result, after = line[:start], line[start+len(resultKey):end], line[end:]
	isFlat := !strings.ContainsAny(before[1:], "{[") && !strings.ContainsAny(after[:len(after)-1], "}]")
	return before, result, after, isFlat && strings.Contains(before, `"toolCallId":`) && strings.Contains(before, `"toolName":`)
}

// findStoredResultEnd returns the length of the content and details with which rest begins, or 0 if only a scan can tell.
// rest is the remainder of an entry with a toolResult message, in which pi writes content, details, usage, nested calls
// and isError in that order. The tail of a message with usage or nested calls is not searched.
func findStoredResultEnd(rest string) int {
	if len(rest) <= 2*searchBytes {
		return 0
	}
	tail := rest[len(rest)-2*searchBytes:]
	end := strings.LastIndex(tail, `,"isError":`)
	if end < 0 || strings.Contains(tail, `usage"`) {
		return 0
	}
	// Only scalar members may follow, and the closing braces of the message and of the entry.
	if after := tail[end:]; strings.IndexAny(after, "{}[]") != len(after)-2 {
		return 0
	}
	return len(rest) - len(tail) + end
}

// readToolField reads one of the fields that tool events and stored results share.
func readToolField(e *event.Event, name string, scanner *jsonscan.Scanner) {
	switch name {
	case "toolCallId":
		e.Tool.CallID = scanner.CloneString("")
	case "toolName":
		e.Tool.Name = scanner.CloneString("")
	case "parentToolCallId":
		e.Tool.ParentCallID = scanner.CloneString("")
	case "isError":
		if scanner.ReadValue().Bool() {
			e.Failure = event.FailureTool
		}
	case "durationMs":
		e.Duration, e.HasDuration = jsonl.ParseMilliseconds(scanner.ReadValue())
	}
}

// detectAbort looks for the words with which pi's tools end an aborted call's
// result. pi 0.73.1 gives no other sign that the next message is synthetic.
func (p *parser) detectAbort(end *event.Event, result string) {
	if end.Failure != event.NoFailure && strings.Contains(result[max(0, len(result)-100):], "aborted") {
		p.toolAborted = true
	}
}
