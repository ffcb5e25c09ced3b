// Package runbuilder turns the requests, tool calls and compactions that a session file
// stores, in any order and with inconsistent times, into the ordered events of a run.
package runbuilder

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/source"
)

// Span is what runs, requests, calls and compactions have in common.
type Span struct {
	// A zero Start is taken to be the end of what came before. A zero End means that no end was seen.
	Start, End time.Time
	Failure    event.Failure
	Aborted    bool
	// StartContent and EndContent are offered for capture: a request's prompts and reply, or a call's arguments and result.
	StartContent, EndContent []event.Content
}

// Run is a run under construction. Span.End is set when the session shows how the run ended.
type Run struct {
	// Header is emitted with its Events set, and with Finished set if the run has an End.
	Header source.Run
	Span
	// Requests are in the order in which they were sent.
	Requests    []*Request
	Compactions []*Compaction
	// Totals become RunUsage events, and SideRequests SideRequest events, at the time of the event before.
	Totals, SideRequests []event.Request
	// Standalone says that this is no run, but one compaction, total or side request outside any run.
	Standalone bool
	// MayContinue says that the run is not finished although it has an End, because the agent has yet to confirm that.
	MayContinue bool
}

// Request is one attempt at a model request. It starts a turn, unless it retries a failed request that made no calls.
type Request struct {
	Span
	// Details.Start is ignored in favour of Span.Start.
	Details    event.Request
	HTTPStatus int
	// Calls are the tool calls of the response, each before those nested in it.
	Calls []*Call
}

// Call is one tool call.
type Call struct {
	Span
	Tool event.Tool
}

// Compaction is one compaction of the context.
type Compaction struct {
	Span
	Reason event.CompactionReason
	// Details has the key, model and usage of the compaction's request, if the session stores them.
	Details event.Request
}

// AppendContent appends text to content if kind is among captures and text is not empty. getText is called only then.
func AppendContent(content []event.Content, captures, kind event.ContentKind, getText func() string) []event.Content {
	if captures&kind == 0 {
		return content
	}
	holder := event.Event{Content: content}
	if text := getText(); text != "" {
		holder.AppendContent(kind, text)
	}
	return holder.Content
}

// JoinContent is AppendContent for a text that is stored in parts: it adds a line to the last item of content.
func JoinContent(content []event.Content, captures, kind event.ContentKind, getText func() string) []event.Content {
	last := len(content) - 1
	if content = AppendContent(content, captures, kind, getText); last >= 0 && len(content) > last+1 && content[last].Kind == kind {
		joined := content[last].Text + "\n" + content[last+1].Text
		content[last].Text, content = joined[:min(len(joined), event.MaxContentBytes)], content[:last+1]
	}
	return content
}

// step is an event before sorting. An Event is too large to sort cheaply.
type step struct {
	time       time.Time
	eventType  event.Type
	request    *Request
	call       *Call
	compaction *Compaction
}

// buffer has the memory of one built run. Events are large, and a scan of many sessions would allocate millions.
type buffer struct {
	steps  []step
	events []event.Event
	run    source.Run
}

var bufferPool = sync.Pool{New: func() any { return new(buffer) }}

// Emit builds the run and passes it to emit. If request.BorrowEvents is true, the run is valid only during that call.
func (r *Run) Emit(request *source.ReadRequest, emit func(*source.Run) error) error {
	if !request.BorrowEvents {
		return emit(r.Build())
	}
	memory := bufferPool.Get().(*buffer)
	defer bufferPool.Put(memory)
	return emit(r.build(memory))
}

// Build returns the run with its events in time order. Times are clamped so that
// turns follow each other and nothing ends before it starts.
func (r *Run) Build() *source.Run { return r.build(&buffer{}) }

func (r *Run) build(memory *buffer) *source.Run {
	steps := r.appendSteps(slices.Grow(memory.steps[:0], 8*len(r.Requests)+2*len(r.Compactions)))
	slices.SortStableFunc(steps, func(a, b step) int { return a.time.Compare(b.time) })
	result := &memory.run
	*result = r.Header
	result.Finished = result.Finished || (r.Standalone || !r.End.IsZero()) && !r.MayContinue
	result.Events = slices.Grow(memory.events[:0], len(steps)*5/4+len(r.Totals)+3)
	latest := r.Start
	if !r.Standalone {
		result.Events = append(result.Events, event.Event{Type: event.AgentStart, Time: r.Start})
	}
	for i := range steps {
		result.Events, latest = appendEvents(result.Events, &steps[i]), steps[i].time
	}
	for _, request := range r.SideRequests {
		result.Events = append(result.Events, event.Event{Type: event.SideRequest, Time: latest, Request: request})
	}
	for _, total := range r.Totals {
		result.Events = append(result.Events, event.Event{Type: event.RunUsage, Time: latest, Request: total})
	}
	if !r.Standalone && !r.End.IsZero() {
		result.Events = append(result.Events, event.Event{Type: event.AgentSettled, Time: getLater(latest, r.End), Failure: r.Failure, Aborted: r.Aborted, Content: r.EndContent})
	}
	memory.steps, memory.events = steps, result.Events
	return result
}

// appendSteps appends the steps in structural order, which the stable sort preserves between equal times.
func (r *Run) appendSteps(steps []step) []step {
	// requestEnd is the earliest start of the next request, and turnEnd the latest end in the current turn.
	requestEnd, turnEnd := r.Start, r.Start
	turnIsComplete := true
	for i, request := range r.Requests {
		start := getLater(requestEnd, cmp.Or(request.Start, turnEnd))
		if request.Start.IsZero() && !request.End.IsZero() {
			start = getLater(requestEnd, getEarlier(start, request.End))
		}
		if i > 0 && r.Requests[i-1].Failure != event.NoFailure && len(r.Requests[i-1].Calls) == 0 {
			steps = append(steps, step{time: requestEnd, eventType: event.RetryStart}, step{time: start, eventType: event.RetryEnd})
		} else {
			if i > 0 {
				steps = append(steps, step{time: getEarlier(turnEnd, start), eventType: event.TurnEnd})
			}
			steps = append(steps, step{time: start, eventType: event.TurnStart})
		}
		steps = append(steps, step{time: start, eventType: event.MessageStart, request: request})
		requestEnd, turnIsComplete = getLater(start, request.End), !request.End.IsZero()
		if turnIsComplete {
			steps = append(steps, step{time: requestEnd, eventType: event.MessageEnd, request: request})
		}
		turnEnd = requestEnd
		responseEnd := requestEnd
		for _, call := range request.Calls {
			callStart := getLater(start, cmp.Or(call.Start, responseEnd))
			callEnd := getLater(callStart, call.End)
			steps = append(steps, step{time: callStart, eventType: event.ToolStart, call: call})
			if call.End.IsZero() {
				turnIsComplete = false
			} else {
				steps = append(steps, step{time: callEnd, eventType: event.ToolEnd, call: call})
			}
			requestEnd, turnEnd = getLater(requestEnd, callStart), getLater(turnEnd, callEnd)
		}
	}
	if len(r.Requests) > 0 && turnIsComplete {
		steps = append(steps, step{time: turnEnd, eventType: event.TurnEnd})
	}
	for _, compaction := range r.Compactions {
		start := getLater(r.Start, cmp.Or(compaction.Start, compaction.End))
		steps = append(steps, step{time: start, eventType: event.CompactionStart, compaction: compaction})
		if !compaction.End.IsZero() {
			steps = append(steps, step{time: getLater(start, compaction.End), eventType: event.CompactionEnd, compaction: compaction})
		}
	}
	return steps
}

func appendEvents(events []event.Event, s *step) []event.Event {
	if s.eventType == event.MessageStart && len(s.request.StartContent) > 0 {
		events = append(events, event.Event{Type: event.MessageEnd, Time: s.time, Role: event.RoleUser, Content: s.request.StartContent})
	}
	events = append(events, event.Event{Type: s.eventType, Time: s.time})
	e := &events[len(events)-1]
	switch s.eventType {
	case event.MessageStart:
		details := &s.request.Details
		e.Role, e.Request = event.RoleAssistant, event.Request{Key: details.Key, Start: s.time, Provider: details.Provider, Model: details.Model, Streamed: details.Streamed}
	case event.MessageEnd:
		e.Role, e.Request, e.HTTPStatus = event.RoleAssistant, s.request.Details, s.request.HTTPStatus
		e.Request.Start = time.Time{}
		s.request.copyResult(e)
	case event.ToolStart:
		e.Tool, e.Content = s.call.Tool, s.call.StartContent
	case event.ToolEnd:
		e.Tool = s.call.Tool
		s.call.copyResult(e)
		if e.Tool.ParentCallID == "" { // the next request carries the result
			events = append(events, event.Event{Type: event.MessageEnd, Time: s.time, Role: event.RoleToolResult})
		}
	case event.CompactionStart:
		e.Reason = s.compaction.Reason
	case event.CompactionEnd:
		e.Reason, e.Request = s.compaction.Reason, s.compaction.Details
		s.compaction.copyResult(e)
	}
	return events
}

func (s *Span) copyResult(e *event.Event) {
	e.Failure, e.Aborted, e.Content = s.Failure, s.Aborted, s.EndContent
}

func getLater(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

func getEarlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}
