package adapter

import (
	"cmp"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/internal/instruments"
)

// idleTimeout is how long a run stays open after an attempt's end, when the source has no AgentSettled.
const idleTimeout = 2 * time.Second

// runTracker decides where the runs of one agent in a stream begin and end. Its methods need the stream's mutex.
type runTracker struct {
	stream *Stream
	// parentCall and traceID are zero except for a sub-agent.
	parentCall trace.SpanID
	traceID    trace.TraceID

	// run is nil or the last one begun. A limit or the adapter's shutdown can end it.
	run *Run
	runState
	// sessionID is redacted.
	sessionID string
	// model is that of the last request, and the default for a compaction.
	model instruments.Model
	// sawSettled is true once this session has shown an AgentSettled.
	sawSettled bool
	idleTimer  *time.Timer
}

// runState is reset for each run.
type runState struct {
	// These describe the time after an AgentEnd.
	continues      bool
	settledSupport event.SettledEventSupport
	idleSince      time.Time
	// The next request carries these.
	toolResultCount int
	prompts         []event.Content
}

func (t *runTracker) recordEvent(e *event.Event) {
	if e.Type == event.Session {
		t.setSession(e.SessionID)
		return
	}
	recorded := false
	t.run.update(func() {
		if t.endsCurrentRun(e) {
			t.run.forceEnd()
			return
		}
		recorded = true
		if e.Type == event.AgentStart {
			t.run.startNextAttempt()
			t.continues = false
		}
		t.applyEvent(e)
	})
	if !recorded && t.startRun(e) {
		t.run.update(func() { t.applyEvent(e) })
	}
}

func (t *runTracker) close() {
	if t.idleTimer != nil {
		t.idleTimer.Stop()
	}
	t.run.update(func() { t.run.forceEnd() })
}

func (t *runTracker) setSession(id string) {
	redacted := t.stream.adapter.policy.RedactID(id)
	t.sawSettled, t.sessionID = t.sawSettled && redacted == t.sessionID, redacted
	if id == "" {
		return
	}
	t.run.update(func() {
		if current := t.run.summary.SessionID; current == "" {
			t.run.setSession(redacted)
		} else if current != redacted { // another process's output follows that of one that was killed
			t.run.forceEnd()
		}
	})
}

// startRun starts the run or the standalone span that e begins. It reports false if e belongs to neither.
func (t *runTracker) startRun(e *event.Event) bool {
	config := &t.stream.config
	options := runOptions{
		agent: cmp.Or(e.Agent, config.Agent), id: t.stream.adapter.policy.RedactID(e.RunID), sessionID: t.sessionID,
		attributes: config.Attributes, stream: config, start: e.Time, estimated: e.Estimated, traceID: t.traceID, parentCall: t.parentCall,
	}
	switch {
	case e.Type == event.AgentStart, isStandalone(e):
		options.traceID, options.spanID, options.standalone = cmp.Or(e.TraceID, t.traceID), e.SpanID, e.Type != event.AgentStart
	case !startsWork(e):
		return false
	}
	options.memory, t.stream.freeRun = t.stream.freeRun, nil
	t.run, t.runState = t.stream.adapter.newRun(t.stream.ctx, options), runState{}
	return true
}

// startsWork reports whether e shows a run whose AgentStart was missed.
func startsWork(e *event.Event) bool {
	return e.Type == event.TurnStart || e.Type == event.ToolStart || e.Type == event.MessageStart && e.Role == event.RoleAssistant
}

// isStandalone reports whether e makes a span even outside a run.
func isStandalone(e *event.Event) bool {
	switch e.Type {
	case event.CompactionStart, event.CompactionEnd, event.SideRequest, event.RunUsage, event.ToolEnd:
		return true
	}
	return e.Type == event.MessageEnd && e.Role == event.RoleAssistant
}

// The rest of this file also needs the run's mutex.

// endsCurrentRun reports whether e shows that the run is over.
func (t *runTracker) endsCurrentRun(e *event.Event) bool {
	switch r := t.run; {
	case r.standalone:
		return e.Type == event.AgentStart || e.Type == event.CompactionStart || startsWork(e)
	case e.Type == event.AgentStart:
		return r.summary.Boundary != event.BoundaryLowLevelEnd || !t.continues && t.settledSupport != event.SettledEventCertain
	default:
		return r.finished && (e.Type == event.SideRequest || e.Type == event.CompactionStart && e.Reason == event.CompactionManual)
	}
}

func (t *runTracker) applyEvent(e *event.Event) {
	r := t.run
	r.summary.Key = cmp.Or(r.summary.Key, e.RunKey)
	if onEvent := t.stream.config.OnEvent; onEvent != nil && !r.standalone {
		r.adapter.runs.callHost(func() { onEvent(e) })
	}
	switch e.Type {
	case event.AgentSettled:
		t.sawSettled, r.summary.Boundary = true, event.BoundarySessionSettled
		r.captureContent(&r.root, e.Content...)
		r.applyReportedEnd(e.Aborted, e.Failure)
		r.end(r.clock.resolveTime(e.Time), event.OK)
	case event.ApplicationEnd:
		r.applyReportedEnd(e.Aborted, e.Failure)
		r.endByApplication(r.clock.resolveTime(e.Time), event.OK)
	default:
		t.applySpanEvent(e)
		if r.standalone && len(r.spans.open) == 0 {
			r.finished = true
			r.forceEnd()
		} else {
			t.resetIdleTimer()
		}
	}
}

// resetIdleTimer decides whether the run counts as finished, and if no AgentSettled can be expected, ends it after idleTimeout.
func (t *runTracker) resetIdleTimer() {
	r := t.run
	r.finished = r.summary.Boundary == event.BoundaryLowLevelEnd && !t.continues &&
		t.settledSupport != event.SettledEventCertain && r.spans.lastIndexByKind(compactionSpan) < 0
	if !r.finished || t.settledSupport != event.SettledEventUnknown || t.stream.config.Replay {
		return
	}
	t.idleSince = time.Now()
	if t.idleTimer == nil {
		t.idleTimer = time.AfterFunc(idleTimeout, func() { t.stream.update(t.endIdleRun) })
	} else {
		t.idleTimer.Reset(idleTimeout)
	}
}

// endIdleRun takes the run's mutex itself.
func (t *runTracker) endIdleRun() {
	t.run.update(func() {
		if t.run.finished && t.settledSupport == event.SettledEventUnknown && time.Since(t.idleSince) >= idleTimeout {
			t.run.forceEnd()
		}
	})
}
