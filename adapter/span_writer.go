package adapter

import (
	"sync"

	"github.com/agentotel/agentotel/buffer"
	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/internal/otlp"
	"github.com/agentotel/agentotel/internal/pipeline"
	"github.com/agentotel/agentotel/internal/semconv"
)

// spanWriter passes one run's encoded spans to the buffer, and retains a copy for the run's summary.
type spanWriter struct {
	*writerBuffers // nil once the run has ended
	pipeline       *pipeline.SignalPipeline
	sampled        bool
	// estimated marks every span of the run.
	estimated        bool
	maxRetainedBytes int
	// runReserved is true once the buffer has reserved capacity for the run's own span.
	runReserved bool
}

// writerBuffers are reused by later runs.
type writerBuffers struct {
	// sharedFields and runAttributes are the fields that all of the run's spans have, encoded once.
	sharedFields, runAttributes otlp.Span
	scratch                     []byte
	// lastTools has the encoded fields of the last called tool of each category.
	lastTools [event.NumCategories]struct {
		name, agent string
		fields      otlp.Span
	}
	retainedSpans []byte
	// usageRecord and toolRecord are lent to the stream's callbacks.
	usageRecord event.UsageRecord
	toolRecord  event.ToolRecord
}

var writerBufferPool = sync.Pool{New: func() any { return new(writerBuffers) }}

func newSpanWriter(spans *pipeline.SignalPipeline, sampled, estimated bool, maxRetainedBytes int) spanWriter {
	return spanWriter{
		writerBuffers: writerBufferPool.Get().(*writerBuffers),
		pipeline:      spans, sampled: sampled, estimated: estimated, maxRetainedBytes: maxRetainedBytes,
	}
}

// isEnabled is false if nothing would read an encoded span.
func (w *spanWriter) isEnabled() bool { return w.sampled || w.maxRetainedBytes > 0 }

func (w *spanWriter) encodeSharedFields(r *Run) {
	w.sharedFields = w.sharedFields[:0].
		AppendTrace(r.spanContext.TraceID(), r.spanContext.TraceState()).
		AppendString(semconv.RunID, r.summary.ID).
		AppendString(semconv.ConversationID, r.summary.SessionID)
	if w.estimated {
		w.sharedFields = w.sharedFields.AppendTrue(semconv.TimeEstimated)
	}
	w.runAttributes = w.runAttributes[:0].AppendAttributes(r.attributes)
}

// write reports false if the buffer dropped the span. detail has the captured text, and may be nil.
func (w *spanWriter) write(span otlp.Span, detail *spanDetail, options buffer.PutOptions, summary *event.RunSummary) bool {
	plainBytes := len(span)
	if detail != nil {
		span = appendCaptured(span, detail)
	}
	record := span.FinishRecord(plainBytes)
	w.scratch = record
	if w.maxRetainedBytes > 0 && !w.retainSpan(record, options.Priority) {
		summary.SpansOmitted++
	}
	if !w.sampled {
		w.pipeline.SampleOut()
	} else if !w.pipeline.Put(record, options) {
		summary.SpansDropped++
		return false
	}
	return true
}

func (w *spanWriter) retainSpan(record otlp.Record, priority buffer.Priority) bool {
	fits := priority == buffer.Root || len(w.retainedSpans) < w.maxRetainedBytes/int(buffer.Root)*int(priority)
	if fits {
		w.retainedSpans = record.AppendPlain(w.retainedSpans)
	}
	return fits
}

// close returns the retained spans as an OTLP TracesData, or nil if there are none.
func (w *spanWriter) close() (traces []byte) {
	if len(w.retainedSpans) > 0 {
		traces = otlp.EncodeRequest(nil, w.retainedSpans)
	}
	w.retainedSpans = w.retainedSpans[:0]
	writerBufferPool.Put(w.writerBuffers)
	w.writerBuffers = nil
	return traces
}
