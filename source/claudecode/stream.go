package claudecode

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/internal/jsonl"
	"github.com/agentotel/agentotel/internal/jsonscan"
	"github.com/agentotel/agentotel/source"
	"github.com/agentotel/agentotel/source/internal/linedecoder"
	"github.com/agentotel/agentotel/source/internal/runbuilder"
)

// maxOpenSubagents bounds the memory of a stream whose sub-agents never end.
const maxOpenSubagents = 1024

// IsStreamLine implements [source.StreamSource].
func (Source) IsStreamLine(line []byte) bool { return isStreamLine(string(line)) }

func isStreamLine(text string) bool {
	var l line
	l.parse(strings.TrimPrefix(text, "\ufeff")) // a truncated line still gives its first members
	return l.startsStream()
}

// NewDecoder implements [source.StreamSource].
func (Source) NewDecoder(sink source.Sink) source.Decoder {
	return linedecoder.New(sink, newStreamReader(sink, time.Now))
}

func newSavedStreamReader(sink source.Sink, modified time.Time) linedecoder.Handler {
	return newStreamReader(sink, func() time.Time { return modified })
}

// streamReader turns the lines of `claude -p --output-format stream-json` into events.
type streamReader struct {
	sink source.Sink
	line line
	// getArrivalTime stands in for the times that lines lack.
	getArrivalTime func() time.Time
	// latest is the time of the last line that had one, since the last result.
	latest    time.Time
	sessionID string
	main      streamRun
	// subagents has the open sub-agents by the id of their call.
	subagents map[string]*streamRun
	// pendingStart is set from an init line to the first line with a time. A local command has an init line too.
	pendingStart *runStart
	// delayedResultCount counts the runs that have ended, and whose result waits for a background sub-agent.
	delayedResultCount int
	hasBackgroundTask  bool
	// recorded is the usage of the requests since the last result, and recordedMain the main agent's part.
	recorded     usageByModel
	recordedMain event.Usage
}

type runStart struct {
	key event.Key
	// arrival is when the init line was read, and previous the time of the line before it, or zero.
	arrival, previous time.Time
}

func newStreamReader(sink source.Sink, getArrivalTime func() time.Time) *streamReader {
	r := &streamReader{sink: sink, getArrivalTime: getArrivalTime, subagents: map[string]*streamRun{}, recorded: usageByModel{}}
	r.main.reader = r
	return r
}

// ReadLine implements [linedecoder.Handler].
func (r *streamReader) ReadLine(text string) (known bool) {
	if isDelta(text) {
		return true
	}
	l := &r.line
	if !l.parse(text) {
		return false
	}
	if l.time.IsZero() {
		l.time = r.latest
	}
	if r.latest = l.time; l.time.IsZero() {
		l.time = r.getArrivalTime()
	}
	switch l.kind {
	case "system":
		r.readSystemLine(l, text)
	case "assistant":
		if run := r.findRun(l); run != nil {
			run.readAssistantLine(l)
		}
	case "user":
		r.readUserLine(l)
	case "stream_event":
		if l.parentCallID == "" {
			r.main.readStreamEvent(l, text)
		}
	case "result":
		if !jsonl.IsValid(text) { // one invalid number would hide the totals after it
			return false
		}
		r.readResult(l, text)
	case "auth_status", "control_cancel_request", "control_request", "control_response", "keep_alive", "prompt_suggestion",
		"rate_limit_event", "tool_progress", "tool_use_summary":
	default:
		return false
	}
	return true
}

// isDelta detects most lines of a stream with partial messages without parsing them.
func isDelta(text string) bool {
	return strings.HasPrefix(text, `{"type":"stream_event","event":{"type":"content_block_`)
}

// Finish implements [linedecoder.Handler].
func (r *streamReader) Finish() {
	if start := r.pendingStart; start != nil {
		r.startRun(cmp.Or(r.latest, start.arrival))
	}
	r.main.endResponse()
	r.abandonSubagents()
}

func (r *streamReader) abandonSubagents() {
	for _, run := range r.listSubagents() {
		run.endResponse()
	}
	clear(r.subagents)
}

func (r *streamReader) getCaptures() event.ContentKind { return source.GetCaptures(r.sink) }

func (r *streamReader) setSession(l *line) {
	if l.sessionID != r.sessionID && l.sessionID != "" {
		r.sessionID = strings.Clone(l.sessionID)
		r.sink.Record(&event.Event{Type: event.Session, SessionID: r.sessionID})
	}
}

// startRun opens the main agent's run, unless it is open. at is the time of its first line after init.
func (r *streamReader) startRun(at time.Time) {
	start := r.pendingStart
	if start == nil && r.main.isOpen {
		return
	}
	if start == nil { // the stream has no init line
		r.setSession(&r.line)
		start = &runStart{key: event.NewKey(agentName, "stream", r.sessionID, r.line.uuid, r.line.message.id), arrival: at}
	}
	// An init line has no time. Its arrival is of use only in a live stream, where that precedes the next line's time.
	if start.arrival.Before(at) {
		at = start.arrival
	} else {
		at = cmp.Or(start.previous, at)
	}
	r.pendingStart, r.main = nil, streamRun{reader: r, model: r.main.model, declaredTools: r.main.declaredTools}
	r.main.start(start.key, "", at)
}

// findRun returns the run that l belongs to, or nil. Older versions do not announce a sub-agent.
func (r *streamReader) findRun(l *line) *streamRun {
	if l.parentCallID == "" {
		r.startRun(l.time)
		return &r.main
	}
	if run := r.subagents[l.parentCallID]; run != nil {
		return run
	}
	return r.startSubagent(l, l.parentCallID, "")
}

func (r *streamReader) startSubagent(l *line, callID, agentID string) *streamRun {
	if r.subagents[callID] != nil || len(r.subagents) >= maxOpenSubagents {
		return nil
	}
	for _, parent := range append(r.listSubagents(), &r.main) {
		if index := parent.findCall(callID); index >= 0 {
			c := parent.calls[index]
			run := &streamRun{reader: r, parentCall: c.Tool.Key, callID: c.Tool.CallID, agentID: strings.Clone(agentID)}
			r.subagents[run.callID] = run
			run.start(newSubagentKey(r.sessionID, cmp.Or(agentID, c.Tool.Key.String())), strings.Clone(l.agentType), l.time)
			return run
		}
	}
	return nil
}

func (r *streamReader) endSubagent(callID string, result runbuilder.Span) {
	if run := r.subagents[callID]; run != nil {
		delete(r.subagents, callID)
		run.end(result)
	}
}

func (r *streamReader) readUserLine(l *line) {
	if l.parentCallID != "" {
		if run := r.findRun(l); run != nil {
			run.readUserLine(l)
		}
	} else if r.main.isOpen && r.pendingStart == nil {
		r.main.readUserLine(l)
	} else if r.pendingStart != nil && !l.message.hasBlock("tool_result") && !l.message.hasPrefix("<", "This session is being continued") {
		r.findRun(l).readUserLine(l) // --replay-user-messages repeats the prompt
	}
}

func (r *streamReader) readSystemLine(l *line, text string) {
	switch l.subtype {
	case "init":
		r.readInit(l, text)
	case "status":
		if l.parentCallID == "" && gjson.Get(text, "status").Str == "requesting" {
			r.findRun(l).markRequestStart(l.time)
		}
	case "api_retry", "model_fallback":
		if run := r.findRun(l); run != nil {
			run.readRetry(l, text)
		}
	case "compact_boundary":
		r.readCompaction(l, text)
	case "task_started":
		task := gjson.GetMany(text, "task_type", "tool_use_id", "task_id", "is_backgrounded", "prompt")
		r.hasBackgroundTask = r.hasBackgroundTask || task[3].Bool()
		if task[0].Str != "local_agent" {
			return
		}
		if run := r.startSubagent(l, task[1].Str, task[2].Str); run != nil {
			run.isAnnounced = true
			run.offerPrompt(task[4].String)
		}
	case "task_notification":
		result, status := runbuilder.Span{End: l.time}, gjson.Get(text, "status").Str
		if result.Aborted = status == "stopped" || status == "killed"; status == "failed" {
			result.Failure = event.FailureOther
		}
		r.endSubagent(gjson.Get(text, "tool_use_id").Str, result)
	}
}

func (r *streamReader) readInit(l *line, text string) {
	previous := r.latest
	switch {
	case r.main.isOpen && r.hasBackgroundTask && len(r.main.calls) == 0 && l.sessionID == r.sessionID:
		r.delayedResultCount++
		r.main.end(runbuilder.Span{End: r.main.latest})
	case r.main.isOpen || r.pendingStart != nil: // the process was killed, and this is the next one's output
		r.Finish()
		r.main.isOpen, r.delayedResultCount, r.hasBackgroundTask = false, 0, false
		r.recorded, r.recordedMain, r.latest, previous = usageByModel{}, event.Usage{}, time.Time{}, time.Time{}
	}
	r.setSession(l)
	r.main.model, r.main.declaredTools = jsonl.CloneString(gjson.Get(text, "model")), nil
	for _, name := range gjson.Get(text, "tools").ForEach {
		r.main.declaredTools = append(r.main.declaredTools, jsonl.CloneString(name))
	}
	r.pendingStart = &runStart{event.NewKey(agentName, "stream", l.sessionID, l.uuid), r.getArrivalTime(), previous}
}

func (r *streamReader) readCompaction(l *line, text string) {
	compaction := parseCompaction(l, text)
	run := &r.main
	if compaction.Reason != event.CompactionManual {
		if run = r.findRun(l); run == nil {
			return
		}
	}
	run.endResponse()
	run.record(&event.Event{Type: event.CompactionStart, Time: compaction.Start, Reason: compaction.Reason})
	run.record(&event.Event{Type: event.CompactionEnd, Time: compaction.End, Reason: compaction.Reason, Request: compaction.Details})
}

func (r *streamReader) readResult(l *line, text string) {
	result := gjson.Parse(text)
	if r.pendingStart != nil && result.Get("local_command").Exists() {
		r.pendingStart = nil
	} else if r.pendingStart != nil || !r.main.isOpen {
		duration, _ := jsonl.ParseMilliseconds(result.Get("duration_ms"))
		r.startRun(l.time.Add(-duration))
	}
	r.main.endResponse()
	for _, item := range r.listUnrecordedUsage(result) {
		r.main.record(&event.Event{Type: event.RunUsage, Time: l.time, Request: item})
	}
	r.recorded, r.recordedMain = usageByModel{}, event.Usage{}
	if r.delayedResultCount > 0 {
		r.delayedResultCount--
		return
	}
	if r.main.isOpen {
		r.main.end(r.parseOutcome(l, result))
	}
	r.hasBackgroundTask, r.latest = len(r.subagents) > 0, time.Time{}
}

// listUnrecordedUsage returns what a result has beyond the requests: the output of responses without
// partial messages, and the whole of compactions and of the sub-agents' responses that the stream omits.
func (r *streamReader) listUnrecordedUsage(result gjson.Result) []event.Request {
	scanner := jsonscan.New(result.Get("usage").Raw)
	mainUsage, _ := parseUsage(&scanner)
	allUsage := result.Get("model_usage_since_last_result")
	totals, recorded := parseUsageByModel(allUsage.Raw), r.recorded
	// Where the two totals have the same input, the main agent's is better: it has no estimate for a response that was cut off.
	if !allUsage.Exists() || totals.getSum().Input == mainUsage.Input && len(totals) == 1 {
		model := r.main.model
		for name := range totals {
			model = name
		}
		totals, recorded = usageByModel{model: mainUsage}, usageByModel{model: r.recordedMain}
	}
	runningTotal := parseUsageByModel(r.line.rawModelUsage).getSum()
	if runningTotal == (event.Usage{}) { // older versions have none
		return totals.listExcess(recorded, r.sessionID+result.Get("uuid").Str+result.Get("duration_ms").Raw, mainUsage)
	}
	return totals.listExcess(recorded, r.sessionID, runningTotal)
}

func (r *streamReader) parseOutcome(l *line, result gjson.Result) runbuilder.Span {
	outcome := runbuilder.Span{End: l.time}
	switch {
	case strings.HasPrefix(result.Get("terminal_reason").Str, "aborted") || r.main.wasInterrupted:
		outcome.Aborted = true
	case r.main.failure != event.NoFailure:
		outcome.Failure = r.main.failure
	case result.Get("is_error").Bool() || strings.HasPrefix(l.subtype, "error"):
		l.message.blocks = append(l.message.blocks[:0], block{kind: "text", raw: cmp.Or(result.Get("result").Raw, result.Get("errors.0").Raw)})
		outcome.Failure, _, outcome.EndContent = classifyError(l, r.getCaptures())
	case result.Get("stop_reason").Str == "max_tokens":
		outcome.Failure = event.FailureMaxTokens
	}
	return outcome
}

// listSubagents has a fixed order, so that the same stream always gives the same events.
func (r *streamReader) listSubagents() []*streamRun {
	return slices.SortedFunc(maps.Values(r.subagents), func(a, b *streamRun) int { return strings.Compare(a.callID, b.callID) })
}
