package adapter

import (
	"cmp"
	"context"
	"maps"
	"sync"

	"go.opentelemetry.io/otel/attribute"

	"github.com/agentotel/agentotel/event"
)

// StreamConfig sets up a Stream. Every field is optional.
type StreamConfig struct {
	// Agent names the agent. It is a metric label, so it should have few values.
	Agent string
	// SessionID holds until a Session event.
	SessionID string
	// Nested marks the runs as a sub-agent's, as the context of a tool call also does.
	Nested bool
	// Attributes are added to every span of the stream. They are never metric labels.
	Attributes []attribute.KeyValue
	// Tools gives the category of each of the agent's built-in tools, whose names are known to exist.
	Tools map[string]event.Category
	// Replay says that the events are not live, so no idle timeout applies.
	Replay bool

	// MaxRetainedSpanBytes is how much of each run's spans to retain for its summary. The default is none.
	MaxRetainedSpanBytes int
	// OnEvent gets each event of a run, unredacted, and must not retain it.
	// OnRunEnd then gets the run, before [Config.OnRunEnd] does. OnStandaloneSpan gets
	// a span outside any run, such as a manual compaction, as if it were a run.
	// No callback may block, or call the stream. A panic in one is recovered and counted.
	OnEvent          func(*event.Event)
	OnRunEnd         func(event.RunSummary)
	OnStandaloneSpan func(event.RunSummary)
	// OnUsage and OnToolEnd get each item of the bill and each finished tool call, with the summary
	// so far of the run or standalone span that it belongs to. They must not retain the pointers.
	OnUsage   func(*event.RunSummary, *event.UsageRecord)
	OnToolEnd func(*event.RunSummary, *event.ToolRecord)
}

// Stream takes the events of one agent session, in order, and finds the runs in them.
type Stream struct {
	adapter *Adapter
	ctx     context.Context
	config  StreamConfig

	// mu guards the trackers. It is taken before a run's mutex.
	mu   sync.Mutex
	main runTracker
	// subAgents has a tracker for each [event.Event.ParentCall].
	subAgents map[event.Key]*runTracker
	// freeRun is nil, or memory for the next run.
	freeRun *Run
}

// maxIdleSubAgents is how many trackers a stream holds before it removes those without an open run.
const maxIdleSubAgents = 1024

// NewStream returns a stream whose runs nest under the span in ctx, if there is one.
func (a *Adapter) NewStream(ctx context.Context, config StreamConfig) *Stream {
	if a == nil {
		return nil
	}
	s := &Stream{adapter: a, ctx: ctx, config: config}
	s.main = runTracker{stream: s, sessionID: a.policy.RedactID(config.SessionID)}
	return s
}

// Captures returns the kinds of content that the stream accepts now.
func (s *Stream) Captures() event.ContentKind {
	if s == nil || s.adapter == nil {
		return 0
	}
	return s.adapter.policy.Captures()
}

// Record takes the session's next event. It retains e's strings, but not e.
func (s *Stream) Record(e *event.Event) {
	if e != nil {
		s.update(func() {
			s.adapter.declareTools(e.DeclaredTools)
			s.getTracker(e).recordEvent(e)
		})
	}
}

// GetProgress describes the open top-level run. It reports false if there is none.
func (s *Stream) GetProgress() (progress event.RunProgress, open bool) {
	s.update(func() {
		r := s.main.run
		r.update(func() { progress, open = r.getProgress(), !r.standalone })
	})
	return progress, open
}

// Close says that the source has ended. An open run is ended, as incomplete unless it had finished.
// Later events are taken as those of another source with the same session id.
func (s *Stream) Close() {
	s.update(func() {
		for _, tracker := range s.subAgents {
			tracker.close()
		}
		s.main.close()
		if s.adapter.isPrivateReplay(&s.config) {
			s.freeRun = cmp.Or(s.main.run, s.freeRun)
		}
		s.main, s.subAgents = runTracker{stream: s, sessionID: s.main.sessionID}, nil
	})
}

// update calls change with the mutex held, unless the stream is nil or zero.
func (s *Stream) update(change func()) {
	if s == nil || s.adapter == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.adapter.runs.recoverPanic()
	change()
}

func (s *Stream) getTracker(e *event.Event) *runTracker {
	if e.ParentCall.IsZero() {
		return &s.main
	}
	if tracker := s.subAgents[e.ParentCall]; tracker != nil {
		return tracker
	}
	if s.subAgents == nil {
		s.subAgents = map[event.Key]*runTracker{}
	} else if len(s.subAgents)%maxIdleSubAgents == 0 {
		maps.DeleteFunc(s.subAgents, func(_ event.Key, tracker *runTracker) bool { return !tracker.run.IsRecording() })
	}
	tracker := &runTracker{stream: s, sessionID: s.main.sessionID, parentCall: e.ParentCall.SpanID()}
	tracker.traceID = s.findCallingRun(tracker).TraceID()
	s.subAgents[e.ParentCall] = tracker
	return tracker
}

// findCallingRun returns the run in which the sub-agent's call is open, and marks the call as a parent.
// The call of a background sub-agent may have ended, so the default is the last top-level run, which may be nil.
func (s *Stream) findCallingRun(subAgent *runTracker) *Run {
	hasCall := func(r *Run) (found bool) {
		handle{run: r, id: subAgent.parentCall}.update(func(i int) { found, r.spans.open[i].contextExposed = true, true })
		return found
	}
	if !hasCall(s.main.run) {
		for _, tracker := range s.subAgents {
			if hasCall(tracker.run) {
				return tracker.run
			}
		}
	}
	return s.main.run
}
