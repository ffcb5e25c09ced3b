package adapter

import (
	"cmp"
	"context"
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/baggage"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/internal/semconv"
)

// runOptions is what a typed call or a stream knows when a run begins.
type runOptions struct {
	agent string
	// id and sessionID have been redacted.
	id, sessionID string
	attributes    []attribute.KeyValue
	tools         []string
	stream        *StreamConfig

	standalone, estimated bool
	start                 time.Time
	// The zero ids are random. A trace in the context takes precedence over traceID.
	traceID trace.TraceID
	spanID  trace.SpanID
	// parentCall replaces the context's span as the parent, for a sub-agent whose call is known only by its id.
	parentCall trace.SpanID
	// memory is nil, or an ended run to which no reference remains.
	memory *Run
}

// noStreamConfig has no callbacks. It is never written.
var noStreamConfig StreamConfig

// newRun gives a run its identity, its sampling decision and what it inherits from ctx.
func (a *Adapter) newRun(ctx context.Context, options runOptions) *Run {
	if ctx == nil {
		ctx = context.Background()
	}
	r := options.memory
	if r == nil {
		r = new(Run)
	}
	*r = Run{
		adapter: a, ctx: ctx, parent: trace.SpanContextFromContext(ctx), standalone: options.standalone,
		stream: options.stream, tools: options.tools, clock: newClock(options.start), attempt: 1,
	}
	traceID, spanID := cmp.Or(r.parent.TraceID(), options.traceID), options.spanID
	for !traceID.IsValid() {
		binary.LittleEndian.PutUint64(traceID[:], rand.Uint64())
		binary.LittleEndian.PutUint64(traceID[8:], rand.Uint64())
	}
	for !spanID.IsValid() {
		binary.LittleEndian.PutUint64(spanID[:], rand.Uint64())
	}
	agent := strings.Clone(a.policy.RedactName(options.agent))
	r.spanContext = a.sampleRun(ctx, traceID, spanID, agent)
	if options.parentCall.IsValid() {
		r.parent = r.spanContext.WithSpanID(options.parentCall)
	}

	enclosing := getContextHandle(ctx)
	r.summary = event.RunSummary{
		ID: cmp.Or(strings.Clone(options.id), spanID.String()), TraceID: traceID.String(), SpanID: spanID, ParentSpanID: r.parent.SpanID(),
		Agent: agent, Start: time.Unix(0, r.clock.latest), Sampled: r.spanContext.IsSampled() && a.pipeline.Spans.Enabled(),
		Nested: options.stream.Nested || options.parentCall.IsValid() || enclosing.kind == toolSpan,
	}
	if outer := enclosing.run; outer != nil {
		r.summary.Nested = r.summary.Nested || outer.summary.Nested
		r.attributes = slices.Clone(outer.attributes)
		options.sessionID = cmp.Or(options.sessionID, outer.getSessionID())
	}
	r.attributes, _ = mergeAttributes(r.attributes, a.getBaggageAttributes(ctx))
	r.attributes, _ = mergeAttributes(r.attributes, options.attributes)

	r.spans = newSpanTable(spanID, &a.runs.sharedSlotCount)
	r.writer = newSpanWriter(a.pipeline.Spans, r.summary.Sampled, options.estimated, options.stream.MaxRetainedSpanBytes)
	r.setSession(options.sessionID)
	if !a.isPrivateReplay(options.stream) {
		evicted := a.runs.add(r, a.config.MaxOpenRuns)
		evicted.update(func() { evicted.forceEnd() })
	}
	return r
}

// isPrivateReplay reports whether only the stream's callbacks see its runs. Shutdown then has nothing
// to deliver for them, so the registry does not list them, and the stream can reuse their memory.
func (a *Adapter) isPrivateReplay(stream *StreamConfig) bool {
	return stream.Replay && !a.pipeline.Spans.Enabled() && a.meters.Instruments == nil && a.config.OnRunEnd == nil
}

func (a *Adapter) sampleRun(ctx context.Context, traceID trace.TraceID, spanID trace.SpanID, agent string) trace.SpanContext {
	result := a.config.Sampler.ShouldSample(sdktrace.SamplingParameters{
		ParentContext: ctx, TraceID: traceID, Name: strings.TrimSpace(semconv.InvokeAgent + " " + agent), Kind: trace.SpanKindInternal,
		Attributes: []attribute.KeyValue{attribute.String(semconv.Operation, semconv.InvokeAgent), attribute.String(semconv.AgentName, agent)},
	})
	return trace.NewSpanContext(trace.SpanContextConfig{
		TraceID: traceID, SpanID: spanID, TraceState: result.Tracestate,
		TraceFlags: trace.SpanContextFromContext(ctx).TraceFlags().WithSampled(result.Decision == sdktrace.RecordAndSample),
	})
}

func (a *Adapter) getBaggageAttributes(ctx context.Context) (attributes []attribute.KeyValue) {
	for _, key := range a.config.BaggageKeys {
		if value := baggage.FromContext(ctx).Member(key).Value(); value != "" {
			attributes = append(attributes, attribute.String(key, value))
		}
	}
	return attributes
}

// getSessionID takes the mutex, and also works on a run that has ended.
func (r *Run) getSessionID() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.summary.SessionID
}
