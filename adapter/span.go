package adapter

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/agentotel/agentotel/buffer"
	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/internal/instruments"
	"github.com/agentotel/agentotel/internal/otlp"
	"github.com/agentotel/agentotel/internal/semconv"
)

// This file has the steps that every kind of span shares. Each kind counts before it
// emits, so that neither sampling nor a full buffer can change a number.

// newSpanResult returns the result that a source's two fields stand for.
func newSpanResult(aborted bool, failure event.Failure) instruments.SpanResult {
	switch {
	case aborted:
		return instruments.SpanResult{Outcome: event.Cancelled}
	case failure >= event.NumFailures:
		return instruments.SpanResult{Outcome: event.Error, Failure: event.FailureOther}
	case failure != event.NoFailure:
		return instruments.SpanResult{Outcome: event.Error, Failure: failure}
	}
	return instruments.SpanResult{}
}

// startSpan returns the index of span in the table. At a limit it first ends the oldest call as incomplete.
func (r *Run) startSpan(span *openSpan) int {
	if !r.spans.acquireSlot() {
		oldest := r.spans.getEvictionIndex()
		if r.spans.open[oldest].kind == toolSpan {
			r.evictedToolCount++
		}
		r.adapter.runs.evictedSpanCount.Add(1)
		r.endIncomplete(oldest, span.start)
	}
	return r.spans.add(span)
}

// getDefaultParentID returns the parent of a span that has no other.
func (r *Run) getDefaultParentID() trace.SpanID {
	if r.standalone {
		return r.parent.SpanID()
	}
	return r.spanContext.SpanID()
}

// endOpenSpans emits all that is open, children first.
func (r *Run) endOpenSpans(at int64) {
	if last := r.spans.lastIndexByKind(turnSpan); last >= 0 && r.aborted {
		r.spans.open[last].detail.result = instruments.SpanResult{Outcome: event.Cancelled}
	}
	for len(r.spans.open) > 0 {
		r.endIncomplete(len(r.spans.open)-1, at)
	}
	r.reconcileOmittedUsages(at, true)
}

func (r *Run) endIncomplete(i int, at int64) {
	result := instruments.SpanResult{Outcome: event.Incomplete}
	switch r.spans.open[i].kind {
	case requestSpan:
		// After a cancellation the Anthropic SDK can return without closing the response, so nothing ends the request.
		if ctx := r.spans.open[i].detail.ctx; ctx != nil && errors.Is(ctx.Err(), context.Canceled) {
			result.Outcome = event.Cancelled
		}
		r.rememberUnfinished(i)
		r.endRequest(i, at, &event.Request{}, 0, &result)
	case compactionSpan:
		r.rememberUnfinished(i)
		r.endCompaction(i, at, &event.Request{}, 0, &result)
	case toolSpan:
		r.endTool(i, at, nil, &result)
	case turnSpan:
		r.emitTurn(i, at)
	default:
		r.spans.remove(i)
	}
}

// measureSpan completes result for the open span at index i, which ends at at.
func (r *Run) measureSpan(i int, at int64, result *instruments.SpanResult) {
	span := &r.spans.open[i]
	result.Duration, result.Span = time.Duration(max(0, at-span.start)), r.getExemplar(span.id)
}

func (r *Run) getExemplar(id trace.SpanID) instruments.Span {
	if !r.summary.Sampled {
		return instruments.Span{}
	}
	return instruments.Span{TraceID: r.spanContext.TraceID(), SpanID: id}
}

// emitSpan writes the open span at index i, with the fields that appendFields adds, and removes it from the table.
// The buffer accepts it only with capacity for its ancestors, so that no drop leaves a span without its parent.
func (r *Run) emitSpan(i int, result *instruments.SpanResult, appendFields func(otlp.Span) otlp.Span) {
	open := &r.spans.open[i]
	if !r.writer.isEnabled() {
		r.writer.pipeline.SampleOut()
		r.spans.remove(i)
		return
	}
	span := appendFields(r.encodeCommonFields(open, result))
	options := buffer.PutOptions{Priority: buffer.Leaf, Reserved: open.reserved, Ancestors: r.countUnreservedAncestors(open.parent, false)}
	if open.kind == turnSpan || open.contextExposed {
		options.Priority = buffer.Branch
	}
	if !r.writer.write(span, open.detail, options, &r.summary) {
		r.spans.reparentChildren(i)
	} else if options.Ancestors > 0 && r.summary.Sampled {
		r.countUnreservedAncestors(open.parent, true)
	}
	r.spans.remove(i)
}

// countUnreservedAncestors is [spanTable.countUnreserved] with the run's own span.
func (r *Run) countUnreservedAncestors(parent trace.SpanID, mark bool) int {
	count, reachesRun := r.spans.countUnreserved(parent, mark)
	if reachesRun && !r.writer.runReserved && !r.standalone {
		count, r.writer.runReserved = count+1, mark
	}
	return count
}

func (r *Run) encodeCommonFields(open *openSpan, result *instruments.SpanResult) otlp.Span {
	span := append(otlp.BeginSpan(r.writer.scratch, open.id, open.parent, open.start, open.start+int64(result.Duration)), r.writer.sharedFields...).
		AppendFlags(r.spanContext.TraceFlags(), r.parent.IsRemote() && open.parent == r.parent.SpanID()).
		AppendString(semconv.Outcome, result.Outcome.String())
	if result.Outcome == event.Error {
		span = span.AppendErrorStatus().AppendString(semconv.ErrorType, result.Failure.String())
	}
	if open.estimated && !r.writer.estimated {
		span = span.AppendTrue(semconv.TimeEstimated)
	}
	if open.host == nil {
		return append(span, r.writer.runAttributes...)
	}
	return open.host.appendAndRelease(span)
}

func (r *Run) emitRun(result *instruments.SpanResult) {
	if !r.writer.isEnabled() {
		r.writer.pipeline.SampleOut()
		return
	}
	summary := &r.summary
	r.root.id, r.root.parent, r.root.start = r.spanContext.SpanID(), r.parent.SpanID(), summary.Start.UnixNano()
	span := r.encodeCommonFields(&r.root, result).
		AppendName(trace.SpanKindInternal, semconv.InvokeAgent, summary.Agent).
		AppendString(semconv.Operation, semconv.InvokeAgent).
		AppendString(semconv.AgentName, summary.Agent).
		AppendString(semconv.Boundary, summary.Boundary.String()).
		AppendAttribute(attribute.Bool(semconv.Nested, summary.Nested)).
		AppendInt(semconv.ToolErrors, int64(summary.ToolErrors)).
		AppendInt(semconv.RunTurns, int64(summary.Turns)).
		AppendInt(semconv.RunRequests, int64(summary.Requests)).
		AppendInt(semconv.RunToolCalls, int64(summary.Tools.Total())).
		AppendInt(semconv.RunRetries, int64(summary.Retries)).
		AppendInt(semconv.DroppedSpans, int64(summary.SpansDropped))
	if !summary.Nested {
		span = span.AppendString(semconv.RunOutcome, result.Outcome.String())
	}
	span = appendTotalUsage(span, summary)
	r.writer.write(span, r.root.detail, buffer.PutOptions{Priority: buffer.Root, Reserved: r.writer.runReserved}, summary)
}
