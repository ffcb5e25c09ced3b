package claudecode

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/internal/jsonl"
	"github.com/agentotel/agentotel/internal/jsonscan"
	"github.com/agentotel/agentotel/source/internal/runbuilder"
)

// maxOpenCalls bounds the memory of a stream whose calls never end.
const maxOpenCalls = 1024

// streamRun emits the events of the open run of the main agent or of one sub-agent.
type streamRun struct {
	reader *streamReader
	// These are zero for the main agent. isAnnounced says that a task_notification will end the sub-agent.
	parentCall      event.Key
	callID, agentID string
	isAnnounced     bool

	model         string
	declaredTools []string

	isOpen, hasTurn bool
	// latest is the time of the run's last event, and requestStart the start of the next request, if it is known.
	latest, requestStart time.Time
	// response is the one being received, and responseID the id of that or of the last one.
	response   *runbuilder.Request
	responseID string
	// failure is that of the last request, and isRetrying says that the next request repeats it.
	failure        event.Failure
	isRetrying     bool
	wasInterrupted bool
	calls          []*runbuilder.Call
}

func (s *streamRun) record(e *event.Event) {
	e.ParentCall = s.parentCall
	if e.Time.After(s.latest) {
		s.latest = e.Time
	}
	s.reader.sink.Record(e)
}

func (s *streamRun) start(key event.Key, agent string, at time.Time) {
	s.isOpen = true
	s.record(&event.Event{Type: event.AgentStart, Time: at, RunKey: key, Agent: agent})
	if len(s.declaredTools) > 0 {
		s.record(&event.Event{Type: event.MessageEnd, Time: at, Role: event.RoleSystem, DeclaredTools: s.declaredTools})
	}
}

func (s *streamRun) end(result runbuilder.Span) {
	s.endResponse()
	if s.hasTurn && len(s.calls) == 0 {
		s.record(&event.Event{Type: event.TurnEnd, Time: s.latest})
	}
	if result.Failure == event.FailureOther {
		result.Failure = cmp.Or(s.failure, result.Failure)
	}
	s.record(&event.Event{Type: event.AgentSettled, Time: result.End, Failure: result.Failure, Aborted: result.Aborted, Content: result.EndContent})
	s.isOpen = false
}

func (s *streamRun) offerPrompt(getText func() string) {
	if content := runbuilder.AppendContent(nil, s.reader.getCaptures(), event.Prompts, getText); content != nil {
		s.record(&event.Event{Type: event.MessageEnd, Time: s.latest, Role: event.RoleUser, Content: content})
	}
}

func (s *streamRun) markRequestStart(at time.Time) {
	s.endResponse()
	s.requestStart = at
}

// startResponse starts a request at the last event before it, unless its own start is known.
func (s *streamRun) startResponse(m *message, key event.Key) {
	s.endResponse()
	start := cmp.Or(s.requestStart, s.latest)
	if s.isRetrying {
		s.record(&event.Event{Type: event.RetryEnd, Time: start})
	} else {
		if s.hasTurn {
			s.record(&event.Event{Type: event.TurnEnd, Time: s.latest})
		}
		s.record(&event.Event{Type: event.TurnStart, Time: start})
	}
	s.responseID = strings.Clone(m.id)
	details := event.Request{Provider: providerName, Model: cmp.Or(strings.Clone(m.model), s.model), Start: start}
	s.record(&event.Event{Type: event.MessageStart, Time: start, Role: event.RoleAssistant, Request: details})
	details.Key, details.Start, details.ResponseID, details.ResponseModel = key, time.Time{}, s.responseID, strings.Clone(m.model)
	s.response = &runbuilder.Request{End: start, Details: details}
	s.hasTurn, s.isRetrying, s.requestStart = true, false, time.Time{}
}

// endResponse is called when a line shows that the response is complete: no line marks that without partial messages.
func (s *streamRun) endResponse() {
	response := s.response
	if response == nil {
		return
	}
	s.response, s.failure = nil, response.Failure
	if response.Details.FinishReason == "max_tokens" {
		s.failure = event.FailureMaxTokens
	}
	if response.Details.Key.IsZero() { // it had no content
		response.Details.Key = newResponseKey(s.responseID, s.reader.sessionID, s.agentID)
	}
	s.reader.recorded.add(response.Details.Model, response.Details.Usage)
	if s.parentCall.IsZero() {
		s.reader.recordedMain.Add(response.Details.Usage)
	}
	s.record(&event.Event{
		Type: event.MessageEnd, Time: response.End, Role: event.RoleAssistant, Request: response.Details,
		Failure: response.Failure, Aborted: response.Aborted, HTTPStatus: response.HTTPStatus, Content: response.EndContent,
	})
}

func (s *streamRun) failRequest(l *line) {
	s.startResponse(&message{}, newLineKey(l.uuid))
	s.response.End = l.time
	s.response.Failure, s.response.HTTPStatus, s.response.EndContent = classifyError(l, s.reader.getCaptures())
	s.endResponse()
}

// readRetry reads an api_retry or a model_fallback, each of which follows a failed request.
func (s *streamRun) readRetry(l *line, text string) {
	s.failRequest(l)
	s.startRetry(l.time)
	delay, _ := jsonl.ParseMilliseconds(gjson.Get(text, "retry_delay_ms"))
	s.requestStart, s.model = l.time.Add(delay), cmp.Or(jsonl.CloneString(gjson.Get(text, "fallback_model")), s.model)
}

func (s *streamRun) startRetry(at time.Time) {
	s.isRetrying = true
	s.record(&event.Event{Type: event.RetryStart, Time: at})
}

func (s *streamRun) readAssistantLine(l *line) {
	m := &l.message
	if m.model == syntheticModel {
		if l.isAPIError || l.rawError != "" {
			s.failRequest(l)
		}
		return
	}
	if m.id != s.responseID || !s.hasTurn {
		s.startResponse(m, event.Key{})
	}
	if response := s.response; response != nil {
		response.Details.Key = cmp.Or(response.Details.Key, newResponseKey(m.id, l.uuid, s.agentID))
		if m.stopReason == "" {
			m.usage.Output = 0 // a placeholder
		}
		response.End, response.Details.Usage = l.time, mergeUsage(response.Details.Usage, m.usage)
		response.Details.FinishReason = cmp.Or(strings.Clone(m.stopReason), response.Details.FinishReason)
		response.EndContent = runbuilder.JoinContent(response.EndContent, s.reader.getCaptures(), event.Replies, m.getText)
	}
	for i := range m.blocks {
		if b := &m.blocks[i]; b.kind == "tool_use" && s.findCall(b.callID) < 0 {
			if len(s.calls) == maxOpenCalls {
				s.calls = slices.Delete(s.calls, 0, 1)
			}
			c := newCall(l, b, s.reader.getCaptures())
			s.calls = append(s.calls, c)
			s.record(&event.Event{Type: event.ToolStart, Time: c.Start, Tool: c.Tool, Content: c.StartContent})
		}
	}
}

// readStreamEvent reads an event of the API itself, which --include-partial-messages adds.
func (s *streamRun) readStreamEvent(l *line, text string) {
	apiEvent := gjson.Get(text, "event")
	switch kind := apiEvent.Get("type").Str; {
	case kind == "message_start":
		scanner := jsonscan.New(apiEvent.Get("message").Raw)
		l.message.parse(&scanner)
		s.reader.startRun(l.time)
		s.startResponse(&l.message, event.Key{})
		l.message.usage.Output = 0 // a placeholder
		s.response.Details.Usage, s.response.Details.Streamed = l.message.usage, true
		if delay, ok := jsonl.ParseMilliseconds(gjson.Get(text, "ttft_ms")); ok {
			s.record(&event.Event{Type: event.MessageUpdate, Time: s.response.End.Add(delay)})
		}
	case s.response == nil:
	case kind == "message_delta":
		scanner := jsonscan.New(apiEvent.Get("usage").Raw)
		usage, _ := parseUsage(&scanner)
		s.response.Details.Usage = mergeUsage(s.response.Details.Usage, usage)
		s.response.Details.FinishReason = jsonl.CloneString(apiEvent.Get("delta.stop_reason"))
	case kind == "message_stop" && s.response.Details.FinishReason != "":
		s.endResponse()
	}
}

func (s *streamRun) readUserLine(l *line) {
	switch m := &l.message; {
	case m.hasBlock("tool_result"):
		s.readResults(l)
	case m.hasPrefix(interruptPrefix):
		if s.wasInterrupted = true; s.response != nil && len(s.calls) == 0 {
			s.response.End, s.response.Aborted = l.time, true
		}
	case m.hasPrefix(disconnectPrefix) && s.response != nil:
		s.response.Failure = event.FailureConnection
		s.endResponse()
		s.startRetry(l.time)
	case !s.hasTurn && !s.isAnnounced:
		s.offerPrompt(m.getText)
	}
}

func (s *streamRun) readResults(l *line) {
	if s.response != nil && !s.response.Details.Streamed {
		s.endResponse()
	}
	for i := range l.message.blocks {
		b := &l.message.blocks[i]
		index := s.findCall(b.callID)
		if b.kind != "tool_result" || index < 0 {
			continue
		}
		c := s.calls[index]
		s.calls = slices.Delete(s.calls, index, index+1)
		endCall(c, l, b, s.reader.getCaptures())
		if child := s.reader.subagents[b.callID]; child != nil && (!child.isAnnounced || c.Aborted) {
			s.reader.endSubagent(b.callID, runbuilder.Span{End: c.End, Failure: min(c.Failure, event.FailureOther), Aborted: c.Aborted})
		}
		s.record(&event.Event{Type: event.ToolEnd, Time: c.End, Tool: c.Tool, Failure: c.Failure, Aborted: c.Aborted, Content: c.EndContent})
		s.record(&event.Event{Type: event.MessageEnd, Time: c.End, Role: event.RoleToolResult})
	}
}

// findCall returns the index of the open call with that id, or -1.
func (s *streamRun) findCall(callID string) int {
	return slices.IndexFunc(s.calls, func(c *runbuilder.Call) bool { return c.Tool.CallID == callID })
}
