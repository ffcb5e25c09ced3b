package pi

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/internal/errorclass"
	"github.com/agentotel/agentotel/internal/jsonl"
	"github.com/agentotel/agentotel/internal/jsonscan"
	"github.com/agentotel/agentotel/source"
)

// maxAutomaticCompactionDelay is the longest that an automatic compaction is assumed to follow its run by.
const maxAutomaticCompactionDelay = 5 * time.Minute

// entryReader infers the events that a session file's entries stand for. The
// file has messages and compactions, but no runs, turns, retries or tool starts.
type entryReader struct {
	*parser
	// onPrompt is called between the end of a run and the start of one that a prompt begins.
	onPrompt func()
	// hasSubAgentFiles makes a call show the usage of its children, which a live trace has counted on it and their files replace.
	hasSubAgentFiles bool
	// forkTime is when this session was forked from another, or zero. Earlier entries are copies.
	forkTime time.Time
	// lastTime is when the last message or compaction was written.
	lastTime time.Time

	// messageEvent is that of the current entry, while the events that precede it are emitted.
	messageEvent event.Event

	inRun, inTurn bool
	// attemptEnded is true if the last request made no tool calls. failure is that request's.
	attemptEnded bool
	failure      event.Failure

	// These describe the tool calls of the last request.
	batchStart             time.Time
	callCount, resultCount int
	toolEnds               []event.Event
}

func (r *entryReader) readEntry(entryType, line string) (known, complete bool) {
	switch entryType {
	case "message":
		message, entryTime := splitMessageEntry(line)
		if !strings.HasPrefix(message.Raw, `{"role":`) && !message.Get("role").Exists() {
			return false, false
		}
		return true, r.readMessageEntry(message, entryTime, line)
	case "compaction", "usage", "branch_summary":
		entry := gjson.Parse(line)
		if !jsonl.IsValid(line) {
			return true, false
		}
		r.readUsageEntry(entry, jsonl.ParseTimestamp(entry.Get("timestamp")))
	case "model_change":
		r.lastProvider, r.lastModel = parseProvider(gjson.Get(line, "provider")), jsonl.CloneString(gjson.Get(line, "modelId"))
	case "thinking_level_change", "context_edit", "custom", "custom_message", "label", "session_info":
	default:
		return false, false
	}
	return true, true
}

// splitMessageEntry does not scan for the message's end if the timestamp precedes it, as pi writes them.
func splitMessageEntry(line string) (message gjson.Result, entryTime time.Time) {
	scanner, hasTime := jsonscan.New(line), false
	for name := range scanner.IterateMembers {
		switch {
		case name == "timestamp":
			entryTime, hasTime = scanner.ReadTime(), true
		case name == "message" && hasTime && scanner.PeekByte() == '{':
			return gjson.Result{Type: gjson.JSON, Raw: scanner.GetRemainder()}, entryTime
		case name == "message":
			message = scanner.ReadValue()
		}
	}
	return message, entryTime
}

func (r *entryReader) emitMarker(eventType event.Type, at time.Time) {
	r.event = event.Event{Type: eventType, Time: at}
	r.emitEvent(&r.event)
}

func (r *entryReader) readMessageEntry(message gjson.Result, entryTime time.Time, line string) (complete bool) {
	if !r.readMessage(message, entryTime) && !jsonl.IsValid(line) {
		return false
	}
	r.messageEvent = r.event
	e := &r.messageEvent
	switch {
	case e.Role == event.RoleSystem:
		r.emitEvent(e)
		return true
	case e.Role == event.RoleUser:
		r.readPrompt(e, cmp.Or(jsonl.ParseTimestamp(message.Get("timestamp")), entryTime))
	case e.Role == event.RoleAssistant && !isTranscriptOnly(&e.Request):
		r.readResponse(e, entryTime)
	case e.Role == event.RoleToolResult:
		if !r.readToolResult(message, entryTime) && !jsonl.IsValid(line) {
			return false
		}
	default:
		return true
	}
	r.lastTime = entryTime
	return true
}

// isTranscriptOnly detects a message that OpenClaw, which writes pi's format, stores without a model request.
func isTranscriptOnly(request *event.Request) bool {
	return request.Provider == "openclaw" && request.ResponseID == "" && request.Usage == event.Usage{}
}

func (r *entryReader) readPrompt(e *event.Event, promptTime time.Time) {
	// Steering and follow-up messages were typed before the run's last entry was written.
	if !r.inRun || !promptTime.Before(r.lastTime) {
		r.finishRun()
		r.onPrompt()
		r.startAttempt(promptTime)
	}
	r.finishTurn()
	r.emitEvent(e)
	r.attemptEnded = r.failure != event.NoFailure // a follow-up reopens the attempt
}

func (r *entryReader) startAttempt(at time.Time) {
	r.emitMarker(event.AgentStart, at)
	r.inRun, r.attemptEnded, r.failure = true, false, event.NoFailure
}

func (r *entryReader) readResponse(e *event.Event, entryTime time.Time) {
	requestTime := cmp.Or(e.Request.RequestTime, entryTime)
	r.finishTurn()
	switch {
	case r.inRun && r.failure != event.NoFailure:
		r.emitEvent(&event.Event{Type: event.AgentEnd, Continues: true})
		if errorclass.IsRetryable(r.failure) {
			r.emitMarker(event.RetryStart, time.Time{})
		}
		r.startAttempt(requestTime)
	case !r.inRun || r.attemptEnded: // an extension started the run
		r.finishRun()
		r.startAttempt(requestTime)
	}
	r.emitMarker(event.TurnStart, requestTime)
	if !requestTime.IsZero() {
		e.Time = requestTime.Add(e.Duration)
	}
	r.emitEvent(e)

	r.inTurn, r.batchStart, r.callCount, r.failure = true, e.Time, 0, e.Failure
	if r.failure == event.NoFailure && !e.Aborted {
		for _, call := range r.responseCalls {
			r.callCount++
			r.startCall(call, "")
		}
	}
	r.attemptEnded = r.callCount == 0
}

func (r *entryReader) startCall(call requestedCall, parentCallID string) event.Tool {
	tool := event.Tool{CallID: call.id, Name: call.name, ParentCallID: parentCallID}
	r.event = event.Event{Type: event.ToolStart, Tool: tool}
	if source.GetCaptures(r.sink)&event.ToolArguments != 0 {
		r.event.AppendContent(event.ToolArguments, call.arguments)
	}
	r.emitEvent(&r.event)
	return tool
}

// readToolResult reports whether the message had isError, which a truncated one would lack.
func (r *entryReader) readToolResult(message gjson.Result, entryTime time.Time) (hasOutcome bool) {
	end := event.Event{Type: event.ToolEnd, Time: entryTime}
	if source.GetCaptures(r.sink)&event.ToolResults != 0 {
		end.AppendContent(event.ToolResults, jsonl.JoinText(message.Get("content")))
	}
	var nestedCalls gjson.Result
	var content string
	scanner := jsonscan.New(message.Raw)
	for name := range scanner.IterateMembers {
		switch name {
		case "nestedCalls":
			nestedCalls = scanner.ReadValue().Get("calls")
		case "content":
			if length := findStoredResultEnd(scanner.GetRemainder()); length > 0 && end.Tool.CallID != "" && end.Tool.Name != "" {
				content = scanner.SkipBytes(length)
			} else {
				content = scanner.ReadRaw()
			}
		case "usage":
			end.Request.Usage = readUsage(&scanner)
		default:
			hasOutcome = hasOutcome || name == "isError"
			readToolField(&end, name, &scanner)
		}
	}
	r.detectAbort(&end, content)
	if r.hasSubAgentFiles {
		readChildUsage(&end, message.Raw)
	}
	for _, call := range nestedCalls.ForEach {
		callScanner := jsonscan.New(call.Raw)
		nestedCall, _ := parseCall(&callScanner)
		nestedEnd := event.Event{Type: event.ToolEnd, Time: entryTime, Tool: r.startCall(nestedCall, end.Tool.CallID)}
		if status := call.Get("status").Str; status == "ok" || status == "error" {
			if nestedEnd.Duration, nestedEnd.HasDuration = jsonl.ParseMilliseconds(call.Get("durationMs")); status == "error" {
				nestedEnd.Failure = event.FailureTool
			}
			r.deferToolEnd(&nestedEnd)
		}
	}
	r.deferToolEnd(&end)
	r.resultCount++
	return hasOutcome
}

// deferToolEnd holds a call's end until its batch is over: results are stored in call order, all with the time of the batch's end.
func (r *entryReader) deferToolEnd(end *event.Event) {
	if end.HasDuration && !r.batchStart.IsZero() {
		end.Time = r.batchStart.Add(end.Duration)
	}
	r.toolEnds = append(r.toolEnds, *end)
}

// finishTurn ends the turn, unless some of its calls have no result.
func (r *entryReader) finishTurn() {
	slices.SortStableFunc(r.toolEnds, func(a, b event.Event) int { return a.Time.Compare(b.Time) })
	for i := range r.toolEnds {
		r.emitEvent(&r.toolEnds[i])
	}
	for range r.resultCount {
		r.event = event.Event{Type: event.MessageEnd, Role: event.RoleToolResult, Time: r.lastTime}
		r.emitEvent(&r.event)
	}
	if r.inTurn && r.resultCount >= r.callCount {
		r.emitMarker(event.TurnEnd, time.Time{})
	}
	r.inTurn, r.toolEnds, r.resultCount = false, r.toolEnds[:0], 0
}

// finishRun ends the attempt if its last request made no tool calls. Otherwise the run stays incomplete.
func (r *entryReader) finishRun() {
	if r.finishTurn(); r.inRun && r.attemptEnded {
		r.emitMarker(event.AgentEnd, time.Time{})
	}
	r.inRun = false
}

// isRetryPossible reports whether pi may still continue after the last request's failure.
func (r *entryReader) isRetryPossible() bool {
	return errorclass.IsRetryable(r.failure) || r.failure == event.FailureContextOverflow
}

func (r *entryReader) readUsageEntry(entry gjson.Result, entryTime time.Time) {
	r.readEntryUsage(entry)
	e := r.event
	// What a fork adds does not belong to a run that it copied.
	followsCopy := r.lastTime.Before(r.forkTime) && !entryTime.Before(r.forkTime)
	switch e.Time = entryTime; e.Type {
	case event.SideRequest:
		if followsCopy || r.attemptEnded && r.failure == event.NoFailure {
			r.finishRun()
		}
		r.emitEvent(&e)
	case event.CompactionEnd: // neither its start nor its reason is stored
		r.finishTurn()
		start := event.Event{Type: event.CompactionStart}
		if !r.inRun || followsCopy || entryTime.Sub(r.lastTime) > maxAutomaticCompactionDelay {
			r.finishRun()
			start.Reason, start.Time = event.CompactionManual, entryTime
		} else if r.failure == event.FailureContextOverflow {
			start.Reason = event.CompactionOverflow
		}
		if e.Request.Key.IsZero() {
			e.Request.Key = newEntryKey(entry)
		}
		r.emitEvent(&start)
		r.emitEvent(&e)
		r.lastTime = entryTime
	}
}
