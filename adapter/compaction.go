package adapter

import (
	"cmp"

	"go.opentelemetry.io/otel/trace"

	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/internal/instruments"
	"github.com/agentotel/agentotel/internal/otlp"
	"github.com/agentotel/agentotel/internal/semconv"
)

// Compaction is a summarization of the context to make it smaller.
type Compaction struct{ handle }

// StartCompaction starts a compaction by the model in info.
func (r *Run) StartCompaction(reason event.CompactionReason, info RequestInfo) (compaction Compaction) {
	r.update(func() {
		i := r.startCompaction(r.clock.now(), reason, r.adapter.newModel(semconv.Compaction, info.Provider, info.Model))
		compaction = Compaction{r.getSpanHandle(i)}
	})
	return compaction
}

// End ends the compaction, with what its requests consumed.
func (c Compaction) End(usage event.Usage, err error) {
	r, open, details := c.run, false, event.Request{Usage: usage}
	c.update(func(i int) {
		open = true
		result, httpStatus := classifyRequestError(err, r.spans.open[i].detail.ctx, r.ctx)
		r.captureError(&r.spans.open[i], err)
		r.endCompaction(i, r.clock.now(), &details, httpStatus, &result)
	})
	if !open {
		c.recordLateUsage(&details)
	}
}

// EndDeferred is for `defer compaction.EndDeferred(&err)`. It ends a compaction that End has not ended. A panic is an error, and continues.
func (c Compaction) EndDeferred(err *error) {
	endDeferred(recover(), err, func(err error) { c.End(event.Usage{}, err) })
}

func (r *Run) startCompaction(at int64, reason event.CompactionReason, model instruments.Model) int {
	observeGlobalProvider()
	model.Operation = semconv.Compaction
	return r.startSpan(&openSpan{kind: compactionSpan, parent: r.getDefaultParentID(), start: at, detail: &spanDetail{reason: reason, model: model}})
}

func (r *Run) endCompaction(i int, at int64, details *event.Request, httpStatus int, result *instruments.SpanResult) {
	open := &r.spans.open[i]
	open.id = cmp.Or(details.Key.SpanID(), open.id)
	r.measureSpan(i, at, result)
	compaction := open.detail
	r.lastRequestEnd = at
	r.adapter.meters.RecordCompaction(compaction.reason, result.Outcome)
	record := r.recordUsage(i, at, event.UsageOfCompaction, compaction.model, details, result)
	r.emitSpan(i, result, func(span otlp.Span) otlp.Span {
		return r.appendModelCall(span.AppendName(trace.SpanKindInternal, semconv.Compaction, ""), compaction, &record, httpStatus).
			AppendString(semconv.CompactionReason, compaction.reason.String())
	})
}
