package adapter

import (
	"cmp"
	"container/list"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/internal/instruments"
)

// RunInfo describes a run. Every field is optional.
type RunInfo struct {
	// Agent names the agent. It is a metric label, so it should have few values.
	Agent string
	// ID is the host's own id for the run. The default is random.
	ID string
	// SessionID defaults to that of the run in the context.
	SessionID string
	// Attributes are added to every span of the run and of its sub-agents. They are never metric labels.
	Attributes []attribute.KeyValue
	// Tools lists the tools that exist. Any other name is exported as _OTHER.
	// When it is nil, so is each name that is not an identifier, such as a sentence.
	Tools []string
}

// Run is one prompt up to its final boundary, retries included. It is one
// trace, or part of the trace that it was started in.
type Run struct {
	// These are constant after newRun, as are summary.ID and summary.Nested.
	adapter *Adapter
	// ctx is the context that the run was started in.
	ctx         context.Context
	spanContext trace.SpanContext
	parent      trace.SpanContext
	// standalone marks a holder for one span that belongs to no run. It has no span of its own and is not counted.
	standalone bool
	// stream is the zero configuration for a run of typed calls.
	stream     *StreamConfig
	tools      []string
	attributes []attribute.KeyValue

	registryElement *list.Element // guarded by the registry's mutex

	// mu guards the rest. Unexported methods other than update need it.
	mu      sync.Mutex
	ended   bool
	clock   clock
	summary event.RunSummary
	spans   spanTable
	writer  spanWriter
	// root has the host data and the captured text of the run's own span.
	root    openSpan
	attempt int
	lastResult
	// finished says that the run counts as complete if no further event arrives.
	finished bool

	// lastModel spares a request with the same model its redaction.
	lastModel instruments.Model
	// successCount and lastRequestEnd show whether something overlapped a request.
	successCount   int
	lastRequestEnd int64
	// toolCountAtSuccess is how many tool calls had ended at the last successful response.
	toolCountAtSuccess int
	// evictedToolCount counts calls that a limit ended, whose real ends may still come.
	evictedToolCount int
	// unfinishedRequests were ended as incomplete, and the host may still report their usage.
	unfinishedRequests []unfinishedRequest
	// omittedUsages were left off their requests' spans, because SDKs' spans repeat them.
	omittedUsages []omittedUsage
	// missingTokens is how many more tokens were omitted than those spans have.
	missingTokens map[instruments.Model]tokenCounts
	// binding is nil until a binding's method is called.
	binding *bindingState
}

// lastResult is how the last request ended, which decides the run's outcome.
type lastResult struct {
	aborted bool
	failure event.Failure
	// truncated says that the response reached the output limit.
	truncated bool
}

// StartRun starts a run under the span in ctx, if there is one. Under the
// context of a tool call, it is a sub-agent's run.
func (a *Adapter) StartRun(ctx context.Context, info RunInfo) *Run {
	if a == nil {
		return nil
	}
	defer a.runs.recoverPanic()
	return a.newRun(ctx, runOptions{
		agent: info.Agent, id: a.policy.RedactID(info.ID), sessionID: a.policy.RedactID(info.SessionID),
		attributes: info.Attributes, tools: slices.Clone(info.Tools), stream: &noStreamConfig,
	})
}

// ID returns the run's id, as its spans carry it.
func (r *Run) ID() string {
	if r == nil {
		return ""
	}
	return r.summary.ID
}

// TraceID returns the id of the run's trace.
func (r *Run) TraceID() trace.TraceID {
	if r == nil {
		return trace.TraceID{}
	}
	return r.spanContext.TraceID()
}

// Retry counts a retry. The turns that follow belong to the next attempt.
func (r *Run) Retry() {
	r.update(func() {
		r.countRetry()
		r.startNextAttempt()
	})
}

// End ends the run, and what is open in it as incomplete. The run is cancelled
// if err is a cancellation, and an error if err is another or its last request failed.
func (r *Run) End(err error) {
	r.update(func() {
		end := classifyError(err, event.FailureOther, r.ctx)
		r.captureError(&r.root, err)
		r.applyReportedEnd(end.Outcome == event.Cancelled, end.Failure)
		r.endByApplication(r.clock.now(), event.OK)
	})
}

// EndWithOutcome ends the run with the outcome that the host states, whatever its last request did.
// With [event.Error], err gives the class; without one, the last request does.
func (r *Run) EndWithOutcome(outcome event.Outcome, err error) {
	r.update(func() {
		r.applyReportedEnd(false, classifyError(err, event.FailureOther, r.ctx).Failure)
		failure := cmp.Or(r.failure, event.FailureOther)
		r.lastResult = lastResult{aborted: outcome == event.Cancelled}
		if outcome == event.Error || outcome >= event.NumOutcomes {
			r.failure = failure
		}
		r.endByApplication(r.clock.now(), outcome)
	})
}

// EndDeferred is End for `defer run.EndDeferred(&err)`. A panic ends the run as an error, and continues.
func (r *Run) EndDeferred(err *error) { endDeferred(recover(), err, r.End) }

// update calls change with the mutex held, unless the run is nil or has ended.
// If change ends the run, the end callbacks follow without the mutex.
func (r *Run) update(change func()) {
	if r != nil && r.adapter != nil && r.applyChange(change) {
		r.notifyEnd()
	}
}

func (r *Run) applyChange(change func()) (endedRun bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ended {
		return false
	}
	defer r.adapter.runs.recoverPanic()
	change()
	return r.ended
}

// setSession takes an id that has been redacted.
func (r *Run) setSession(id string) {
	r.summary.SessionID = strings.Clone(id)
	if r.writer.isEnabled() {
		r.writer.encodeSharedFields(r)
	}
}

func (r *Run) countRetry() {
	r.summary.Retries++
	r.adapter.meters.RecordRetry()
}

func (r *Run) startNextAttempt() {
	r.attempt++
	r.lastResult, r.summary.Boundary = lastResult{}, event.BoundaryNone
}

// applyReportedEnd merges what the source says of the run's end. A specific class replaces that of the last request.
func (r *Run) applyReportedEnd(aborted bool, failure event.Failure) {
	r.aborted = r.aborted || aborted
	if failure = newSpanResult(false, failure).Failure; r.failure == event.NoFailure || failure > event.FailureOther {
		r.failure = failure
	}
}

func (r *Run) endByApplication(at int64, defaultOutcome event.Outcome) {
	r.summary.Boundary = event.BoundaryApplicationEnd
	r.endAutomaticTurn(at)
	r.end(at, defaultOutcome)
}

// forceEnd ends a run that receives no further event.
func (r *Run) forceEnd() {
	if r.finished {
		r.end(r.clock.latest, event.OK)
	} else {
		r.end(r.clock.now(), event.Incomplete)
	}
}

// end ends the run with defaultOutcome, unless it was aborted or its last request failed.
func (r *Run) end(at int64, defaultOutcome event.Outcome) {
	if r.truncated && defaultOutcome == event.OK {
		r.failure = cmp.Or(r.failure, event.FailureMaxTokens)
	}
	result := newSpanResult(r.aborted, r.failure)
	if result.Outcome == event.OK {
		result.Outcome = defaultOutcome
	}
	result.Duration = time.Duration(at - r.summary.Start.UnixNano())
	r.endOpenSpans(at)
	r.ended, r.summary.Outcome, r.summary.Failure, r.summary.Duration = true, result.Outcome, result.Failure, result.Duration
	if !r.standalone {
		result.Span = r.getExemplar(r.spanContext.SpanID())
		r.adapter.meters.RecordRun(&r.summary, &result)
		r.emitRun(&result)
	}
	r.summary.Spans = r.writer.close()
	r.spans.close()
}

// notifyEnd needs no mutex, since the summary of an ended run is constant.
func (r *Run) notifyEnd() {
	a, onEnd := r.adapter, r.stream.OnRunEnd
	if !a.isPrivateReplay(r.stream) {
		a.runs.remove(r)
		a.meters.notifyRunEnd()
	}
	if r.standalone {
		onEnd = r.stream.OnStandaloneSpan
	}
	if onEnd != nil {
		a.runs.callHost(func() { onEnd(r.summary) })
	}
	if a.config.OnRunEnd != nil && !r.standalone {
		a.runs.callHost(func() { a.config.OnRunEnd(r.summary) })
	}
}
