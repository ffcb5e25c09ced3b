package pi

import (
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/internal/jsonl"
)

// maxValidatedBytes is the size up to which a line that changes a run's state is
// validated. Longer ones are mostly text that is never read.
const maxValidatedBytes = 256

// parser reads one line at a time. It reads the type first and then only what
// that type needs: five sixths of the lines, and most of the bytes, need nothing.
type parser struct {
	sink   Sink
	counts *jsonl.Counts
	event  event.Event // reused
	// readOtherLine, if set, gets a line of a type that streams do not have.
	readOtherLine func(lineType, line string) (known, complete bool)
	// annotateEvent, if set, gets each event of a stream with its line before the sink does.
	annotateEvent func(e *event.Event, line string)

	// createdAt tells a live stream from a saved one.
	createdAt time.Time
	keys      keyAssigner
	calls     openCalls
	emitted   bool
	// lastProvider and lastModel are those of the last request. pi summarises with the same model, and does not name it.
	lastProvider, lastModel string
	// lastResponseModel spares each response a copy of the same name.
	lastResponseModel string
	// responseCalls are those of the assistant message that is being read from a file.
	responseCalls []requestedCall
	// hasDurations is true if this pi times its requests, which no version without agent_settled does.
	hasDurations bool
	// toolAborted is true if a tool was aborted since the last model request.
	toolAborted bool
}

func (p *parser) readObject(line string) {
	lineType := jsonl.GetType(line)
	if lineType == "message_update" {
		p.event = event.Event{Type: event.MessageUpdate}
		p.emitLine(line)
		return
	}
	if len(line) <= maxValidatedBytes && !jsonl.IsValid(line) {
		p.counts.Malformed++
		return
	}
	p.event = event.Event{}
	known, complete := p.readEvent(lineType, line)
	if known && complete && p.event.Type != event.Unknown {
		p.emitLine(line)
	} else if !known && p.readOtherLine != nil {
		known, complete = p.readOtherLine(lineType, line)
	}
	if !known && jsonl.IsValid(line) {
		p.counts.Unknown++
	} else if !complete {
		p.counts.Malformed++
	}
}

func (p *parser) emitLine(line string) {
	if p.annotateEvent != nil {
		p.annotateEvent(&p.event, line)
	}
	p.emitEvent(&p.event)
}

// emitEvent is the only way to the sink, so that every format gets the same keys.
func (p *parser) emitEvent(e *event.Event) {
	p.keys.assignKeys(e)
	switch e.Type {
	case event.AgentStart:
		p.calls = p.calls[:0]
	case event.ToolEnd:
		p.calls.endCall(e, p.sink)
	}
	p.emitted = true
	p.sink.Record(e)
	if e.Type == event.ToolStart {
		p.calls.addCall(e) // after Record, which may set SpanID
	}
}

// readEvent fills p.event, whose type stays Unknown for a line that telemetry has no use for.
func (p *parser) readEvent(lineType, line string) (known, complete bool) {
	e := &p.event
	switch lineType {
	case "agent_start":
		e.Type = event.AgentStart
	case "agent_end":
		p.readAgentEnd(line)
	case "agent_settled":
		e.Type, e.Aborted = event.AgentSettled, gjson.Get(line, "aborted").Bool()
	case "lesson_run_end":
		e.Type = event.ApplicationEnd
	case "turn_start":
		e.Type = event.TurnStart
	case "turn_end":
		e.Type = event.TurnEnd
	case "message_start":
		p.readMessageStart(line)
	case "message_end":
		return true, p.readMessageEnd(line)
	case "tool_execution_start":
		p.readTool(event.ToolStart, line)
	case "tool_execution_update":
		e.Type, e.Tool.CallID, e.Tool.Name = event.ToolUpdate, jsonl.CloneString(gjson.Get(line, "toolCallId")), jsonl.CloneString(gjson.Get(line, "toolName"))
	case "tool_execution_end":
		return true, p.readTool(event.ToolEnd, line) || jsonl.IsValid(line)
	case "auto_retry_start":
		e.Type = event.RetryStart
	case "auto_retry_end":
		e.Type, e.Aborted = event.RetryEnd, gjson.Get(line, "finalError").Str == "Retry cancelled"
	case "compaction_start", "auto_compaction_start":
		e.Type, e.Reason = event.CompactionStart, parseCompactionReason(line)
	case "compaction_end", "auto_compaction_end":
		p.readCompactionEnd(line)
	case "session":
		e.Type, e.SessionID = event.Session, jsonl.CloneString(gjson.Get(line, "id"))
	case "response":
		p.readResponse(line)
	case "entry_appended":
		p.readEntryUsage(gjson.Get(line, "entry"))
	case "queue_update", "thinking_level_changed", "session_info_changed", "bash_execution_update",
		"summarization_retry_scheduled", "summarization_retry_attempt_start", "summarization_retry_finished",
		"extension_error", "extension_ui_request":
	default:
		return false, false
	}
	return true, true
}

func (p *parser) readAgentEnd(line string) {
	e := &p.event
	e.Type = event.AgentEnd
	// The line repeats the whole run, and pi puts this key last. Searching for
	// its name is many times faster than walking the JSON.
	switch {
	case strings.HasSuffix(line, `,"willRetry":true}`):
		e.Continues = true
	case strings.HasSuffix(line, `,"willRetry":false}`):
	case !strings.Contains(line, `"willRetry"`):
		return
	default:
		willRetry := gjson.Get(line, "willRetry")
		if !willRetry.Exists() {
			return
		}
		e.Continues = willRetry.Bool()
	}
	// willRetry came in 0.75.4, a few releases before agent_settled.
	if e.SettledEventSupport = event.SettledEventLikely; p.hasDurations {
		e.SettledEventSupport = event.SettledEventCertain
	}
}

func (p *parser) readCompactionEnd(line string) {
	e := &p.event
	e.Type, e.Reason = event.CompactionEnd, parseCompactionReason(line)
	e.Aborted, e.Continues = gjson.Get(line, "aborted").Bool(), gjson.Get(line, "willRetry").Bool()
	if result := gjson.Get(line, "result"); result.IsObject() {
		p.readCompactionResult(result)
	} else if !e.Aborted {
		p.readFailure(gjson.Get(line, "errorMessage").Str)
	}
}

func (p *parser) readCompactionResult(result gjson.Result) {
	usage := parseUsage(result.Get("usage"))
	p.event.Request = event.Request{Key: newCompactionKey(result, usage), Provider: p.lastProvider, Model: p.lastModel, Usage: usage}
}

// readEntryUsage reads a session entry that is billed but is no message. Others leave the event's type Unknown.
func (p *parser) readEntryUsage(entry gjson.Result) {
	e := &p.event
	switch entry.Get("type").Str {
	case "compaction": // in a stream, only one that an extension made, which has no compaction_end
		e.Type = event.CompactionEnd
		p.readCompactionResult(entry)
	case "usage", "branch_summary":
		if usage := entry.Get("usage"); usage.Exists() {
			e.Type = event.SideRequest
			e.Request = event.Request{Key: newEntryKey(entry), Provider: p.lastProvider, Model: p.lastModel, Usage: parseUsage(usage)}
			if model := entry.Get("model"); model.Exists() {
				e.Request.Provider, e.Request.Model = parseProvider(entry.Get("provider")), jsonl.CloneString(model)
			}
		}
	}
}

func parseCompactionReason(line string) (reason event.CompactionReason) {
	_ = reason.UnmarshalText([]byte(gjson.Get(line, "reason").Str)) // a new reason stays unknown
	return reason
}

// readResponse follows the session id, which RPC mode gives only when asked.
func (p *parser) readResponse(line string) {
	e := &p.event
	switch gjson.Get(line, "command").Str {
	case "get_state", "get_session_stats":
		if id := jsonl.CloneString(gjson.Get(line, "data.sessionId")); id != "" {
			e.Type, e.SessionID = event.Session, id
		}
	case "new_session", "switch_session", "clone", "fork":
		if gjson.Get(line, "success").Bool() && !gjson.Get(line, "data.cancelled").Bool() {
			e.Type = event.Session
		}
	}
}
