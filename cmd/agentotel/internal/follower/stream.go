package follower

import (
	"os"
	"slices"
	"sync"
	"time"

	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/source"
)

const (
	// sessionFileTimeout is how long after a run's end in the stream its session file may still appear.
	sessionFileTimeout = time.Second
	// maxHeldEvents bounds the memory of a stream whose session file has not appeared.
	maxHeldEvents = 4096
)

// StreamConfig describes an agent's stdout to [Follower.NewStreamSink].
type StreamConfig struct {
	Agent source.FollowedSource
	// Start is when the agent started.
	Start time.Time
	// MayBeSaved is true if the stream can be a recording, and not a live agent's output.
	MayBeSaved bool
	Captures   func() event.ContentKind
	// OpenFallback returns the sink for the events of a session that has no file.
	OpenFallback func() source.Sink
}

// NewStreamSink returns a sink for the events on an agent's stdout. Each session that they name is traced
// from its file, which has the exact numbers. The events are traced only if that file shows no run.
func (f *Follower) NewStreamSink(config StreamConfig) source.Sink {
	return &streamSink{follower: f, config: config}
}

// streamSink splits a stream into sessions. It is for one goroutine.
type streamSink struct {
	follower  *Follower
	config    StreamConfig
	sessionID string
	current   *streamCopy
}

func (s *streamSink) Captures() event.ContentKind { return s.config.Captures() }

func (s *streamSink) Record(e *event.Event) {
	isNewSession := e.Type == event.Session && e.SessionID != "" && e.SessionID != s.sessionID
	if isNewSession || s.current == nil {
		s.Close()
		s.current = &streamCopy{openSink: s.config.OpenFallback, mayBeSaved: s.config.MayBeSaved}
		if !isNewSession {
			s.current.trace() // without a session id there is no file to find
		}
	}
	if isNewSession {
		s.sessionID = e.SessionID
		s.follower.postStreamRequest(streamRequest{stream: s.current,
			Agent: s.config.Agent.Describe().Name, SessionID: e.SessionID, Since: s.config.Start,
			Traceparent: os.Getenv("TRACEPARENT"), Tracestate: os.Getenv("TRACESTATE")})
	}
	s.current.record(e)
}

func (s *streamSink) Close() {
	if s.current != nil {
		s.current.close()
	}
}

// streamCopy holds one session's events from a stream until they are either traced or discarded.
type streamCopy struct {
	openSink   func() source.Sink
	mayBeSaved bool

	mu         sync.Mutex
	heldEvents []event.Event
	// sink is set once the events are traced.
	sink              source.Sink
	discarded, closed bool
	// end is the event that ended the last run. It is zero while a run is open.
	end event.Event
	// callCount counts the tool calls of the last run.
	callCount int
	// firstEndTime is when the first run's end arrived.
	firstEndTime time.Time
}

func (c *streamCopy) record(e *event.Event) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case !e.ParentCall.IsZero():
	case e.Type == event.AgentStart:
		c.end, c.callCount = event.Event{}, 0
	case e.Type == event.ToolStart:
		c.callCount++
	case e.Type == event.AgentSettled || e.Type == event.ApplicationEnd:
		c.end = event.Event{Type: e.Type, Time: getEventTime(e), Failure: e.Failure, Aborted: e.Aborted}
		if c.firstEndTime.IsZero() {
			c.firstEndTime = time.Now()
		}
	}
	switch {
	case c.sink != nil:
		c.sink.Record(e)
	case !c.discarded:
		held := *e
		held.Time, held.Content, held.DeclaredTools = getEventTime(e), slices.Clone(e.Content), slices.Clone(e.DeclaredTools)
		if c.heldEvents = append(c.heldEvents, held); len(c.heldEvents) >= maxHeldEvents {
			c.releaseHeldEvents()
		}
	}
}

func getEventTime(e *event.Event) time.Time {
	if e.Time.IsZero() {
		return time.Now()
	}
	return e.Time
}

// releaseHeldEvents requires c.mu.
func (c *streamCopy) releaseHeldEvents() {
	c.sink = c.openSink()
	for i := range c.heldEvents {
		c.sink.Record(&c.heldEvents[i])
	}
	if c.heldEvents = nil; c.closed {
		source.CloseSink(c.sink)
	}
}

// trace sends the held events, and all later ones, to the fallback sink.
func (c *streamCopy) trace() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.sink == nil && !c.discarded {
		c.releaseHeldEvents()
	}
}

// discard drops the held events and all later ones. It reports false if they are being traced already.
func (c *streamCopy) discard() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.heldEvents, c.discarded = nil, c.sink == nil
	return c.discarded
}

func (c *streamCopy) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	source.CloseSink(c.sink)
}

func (c *streamCopy) isTraced() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.sink != nil
}

func (c *streamCopy) isClosed() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.closed
}

// isOverdue reports whether the session file should have shown a run by now.
func (c *streamCopy) isOverdue() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return !c.firstEndTime.IsZero() && time.Since(c.firstEndTime) >= sessionFileTimeout
}

func (c *streamCopy) getEnd() (end event.Event, found bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.end, c.end.Type != event.Unknown
}

// isAheadOf reports whether the stream's run is still open, and has a tool call that run lacks although it has succeeded by its
// file. An agent that stores a call only once it has ended makes the response before it look like the answer.
func (c *streamCopy) isAheadOf(run *source.Run) bool {
	if last := &run.Events[len(run.Events)-1]; last.Type != event.AgentSettled || last.Aborted || last.Failure != event.NoFailure {
		return false
	}
	callCount := 0
	for i := range run.Events {
		if run.Events[i].Type == event.ToolStart {
			callCount++
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.end.Type == event.Unknown && c.callCount > callCount
}
