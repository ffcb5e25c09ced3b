package pi

import (
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/internal/errorclass"
	"github.com/agentotel/agentotel/internal/jsonl"
	"github.com/agentotel/agentotel/internal/jsonscan"
	"github.com/agentotel/agentotel/internal/semconv"
	"github.com/agentotel/agentotel/source"
)

// maxSyntheticDuration is the longest that pi takes to synthesize the empty message that follows an abort.
const maxSyntheticDuration = 20 * time.Millisecond

// abortPhrase is in that message's error text in pi 1.5.0.
const abortPhrase = "was aborted"

var roles = map[string]event.Role{
	"system": event.RoleSystem, "user": event.RoleUser, "assistant": event.RoleAssistant, "toolResult": event.RoleToolResult,
}

func parseRole(message string) event.Role {
	return roles[jsonscan.FindStringMember(jsonscan.New(message), "role")]
}

// getMessage returns a line's message without scanning for its end, if it directly follows the type.
func getMessage(line, lineType string) gjson.Result {
	const before, after = len(`{"type":"`), `","message":{`
	if rest := line[min(len(line), before+len(lineType)):]; strings.HasPrefix(rest, after) && strings.HasPrefix(line, `{"type":"`) {
		return gjson.Result{Type: gjson.JSON, Raw: rest[len(after)-1:]}
	}
	return gjson.Get(line, "message")
}

func (p *parser) readMessageStart(line string) {
	e, message := &p.event, getMessage(line, "message_start")
	if e.Type, e.Role = event.MessageStart, parseRole(message.Raw); e.Role == event.RoleAssistant {
		e.Request.Provider, e.Request.Model = parseProvider(message.Get("provider")), jsonl.CloneString(message.Get("model"))
	}
}

func (p *parser) readMessageEnd(line string) (complete bool) {
	return p.readMessage(getMessage(line, "message_end"), time.Time{}) || jsonl.IsValid(line)
}

// readMessage reports false for an assistant's message without a stop reason, as one that
// was truncated would be. entryTime is when a session file stored the message, and otherwise zero.
func (p *parser) readMessage(message gjson.Result, entryTime time.Time) (complete bool) {
	e := &p.event
	e.Type, e.Role = event.MessageEnd, parseRole(message.Raw)
	switch e.Role {
	case event.RoleSystem:
		e.DeclaredTools = parseAddedTools(message.Raw)
	case event.RoleUser:
		if source.GetCaptures(p.sink)&event.Prompts != 0 {
			e.AppendContent(event.Prompts, jsonl.JoinText(message.Get("content")))
		}
	case event.RoleAssistant:
		p.readAssistant(message, entryTime)
		return e.Request.FinishReason != ""
	}
	return true
}

func parseAddedTools(message string) (names []string) {
	scanner := jsonscan.New(message)
	for name := range scanner.IterateMembers {
		if name == "toolsAdded" {
			for range scanner.IterateElements {
				tool, _ := parseCall(&scanner) // a declaration has its name under the same key
				names = append(names, tool.name)
			}
		}
	}
	return names
}

func (p *parser) readAssistant(message gjson.Result, entryTime time.Time) {
	e, request := &p.event, &p.event.Request
	var content jsonscan.Scanner
	var errorMessage string
	var partCount int
	p.responseCalls = p.responseCalls[:0]
	scanner := jsonscan.New(message.Raw)
	for name := range scanner.IterateMembers {
		switch name {
		case "content":
			content = scanner
			for range scanner.IterateElements {
				if partCount++; p.readOtherLine == nil { // a stream has events for its calls
					continue
				}
				if call, partType := parseCall(&scanner); partType == "toolCall" {
					p.responseCalls = append(p.responseCalls, call)
				}
			}
		case "provider":
			request.Provider = semconv.NormalizeProvider(scanner.CloneString(p.lastProvider))
		case "model":
			request.Model = scanner.CloneString(p.lastModel)
		case "responseModel":
			p.lastResponseModel = scanner.CloneString(p.lastResponseModel)
			request.ResponseModel = p.lastResponseModel
		case "responseId":
			request.ResponseID = scanner.CloneString("")
		case "stopReason":
			request.FinishReason = scanner.CloneString("toolUse")
		case "usage":
			request.Usage = readUsage(&scanner)
		case "timestamp":
			request.RequestTime = scanner.ReadTime()
		case "durationMs":
			e.Duration, e.HasDuration = jsonl.ParseMilliseconds(scanner.ReadValue())
		case "errorMessage":
			errorMessage = scanner.ReadString()
		}
	}
	p.hasDurations, p.lastProvider, p.lastModel = e.HasDuration, request.Provider, request.Model

	// An abort during a tool is followed by an empty message that no request was
	// made for. pi 1.5.0 calls that one an error.
	empty := request.ResponseID == "" && request.Usage == event.Usage{} && partCount == 0
	aborted := request.FinishReason == "aborted" || request.FinishReason == "error" && strings.Contains(errorMessage, abortPhrase)
	request.NotSent = empty && aborted && (e.HasDuration && e.Duration <= maxSyntheticDuration || !e.HasDuration && p.toolAborted)
	p.toolAborted = false
	if !e.HasDuration && !entryTime.IsZero() && !request.RequestTime.IsZero() {
		e.Duration, e.HasDuration = max(0, entryTime.Sub(request.RequestTime)), true
	}

	if e.Aborted = request.NotSent || request.FinishReason == "aborted"; !e.Aborted && request.FinishReason == "error" {
		p.readFailure(errorMessage)
	}
	if source.GetCaptures(p.sink)&event.Replies != 0 {
		e.AppendContent(event.Replies, jsonl.JoinText(content.ReadValue()))
	}
}

func (p *parser) readFailure(errorMessage string) {
	p.event.Failure, p.event.HTTPStatus = errorclass.Classify(0, errorMessage) // pi has no field for the status
	if source.GetCaptures(p.sink)&event.ErrorText != 0 {
		p.event.AppendContent(event.ErrorText, errorMessage)
	}
}

// requestedCall is a toolCall part or a nested call. arguments is JSON, and is valid only while its line is read.
type requestedCall struct{ id, name, arguments string }

func parseCall(scanner *jsonscan.Scanner) (call requestedCall, partType string) {
	for name := range scanner.IterateMembers {
		switch name {
		case "type":
			partType = scanner.ReadString()
		case "id":
			call.id = scanner.CloneString("")
		case "name":
			call.name = scanner.CloneString("")
		case "arguments":
			call.arguments = scanner.ReadRaw()
		}
	}
	return call, partType
}

func parseUsage(object gjson.Result) event.Usage {
	scanner := jsonscan.New(object.Raw)
	return readUsage(&scanner)
}

// readUsage adds the cache counts to the input, which in pi leaves them out.
func readUsage(scanner *jsonscan.Scanner) (usage event.Usage) {
	for name := range scanner.IterateMembers {
		switch name {
		case "input":
			usage.Input = scanner.ReadInt()
		case "output":
			usage.Output = scanner.ReadInt()
		case "cacheRead":
			usage.CacheRead = scanner.ReadInt()
		case "cacheWrite":
			usage.CacheWrite = scanner.ReadInt()
		case "cacheWrite1h":
			usage.CacheWrite1h = scanner.ReadInt()
		case "reasoning":
			usage.Reasoning = scanner.ReadInt()
		case "cost":
			for name := range scanner.IterateMembers {
				if name == "total" {
					usage.CostUSD = scanner.ReadValue().Float()
				}
			}
		}
	}
	usage.Input += usage.CacheRead + usage.CacheWrite
	return usage
}

func parseProvider(value gjson.Result) string {
	return semconv.NormalizeProvider(jsonl.CloneString(value))
}
