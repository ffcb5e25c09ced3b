package adapter

import (
	"slices"

	"go.opentelemetry.io/otel/attribute"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/agentotel/agentotel/internal/semconv"
)

// A model SDK can trace its own calls through the global provider, as Anthropic's does. Where a run
// records the same call, the SDK's span is exported without gen_ai.usage.*, so that the sum is still the bill.

// markDuplicateUsage is called when a host's span starts, since the run can end before that span does.
func (a *Adapter) markDuplicateUsage(span sdktrace.ReadWriteSpan) {
	if !hasAttribute(span.Attributes(), semconv.Operation) {
		return
	}
	a.exportedProviders.LoadOrStore(span.TracerProvider(), nil)
	if a.isRecordedByRun(span) {
		span.SetAttributes(attribute.Bool(semconv.DuplicateUsage, true))
	}
}

func (a *Adapter) exportsSpansOf(provider trace.TracerProvider) bool {
	_, exported := a.exportedProviders.Load(provider)
	return exported
}

// removeDuplicateUsage is called when a host's span ends, since a request can start inside that span.
func (a *Adapter) removeDuplicateUsage(span sdktrace.ReadOnlySpan) sdktrace.ReadOnlySpan {
	attributes := span.Attributes()
	isUsage := func(kv attribute.KeyValue) bool { return semconv.IsUsage(string(kv.Key)) }
	if !slices.ContainsFunc(attributes, isUsage) {
		return span
	}
	if attributes = slices.Clone(attributes); !hasAttribute(attributes, semconv.DuplicateUsage) {
		if !a.isRecordedByRun(span) {
			return span
		}
		attributes = append(attributes, attribute.Bool(semconv.DuplicateUsage, true))
	}
	return spanWithAttributes{span, slices.DeleteFunc(attributes, isUsage)}
}

// isRecordedByRun reports whether an open run in the span's trace has had a request open since the span started.
// A span without a parent shows no run, so there an open request for the same model counts.
func (a *Adapter) isRecordedByRun(span sdktrace.ReadOnlySpan) (recorded bool) {
	var model string
	if !span.Parent().IsValid() {
		model = a.getRequestModel(span)
	}
	for _, r := range a.runs.listOpen() {
		sameTrace := r.TraceID() == span.SpanContext().TraceID()
		if recorded || !sameTrace && model == "" {
			continue
		}
		r.update(func() {
			recorded = sameTrace && r.lastRequestEnd > span.StartTime().UnixNano() || r.spans.lastIndexFunc(func(open *openSpan) bool {
				return open.isModelCall() && (sameTrace || open.detail.model.Name == model)
			}) >= 0
		})
	}
	return recorded
}

// getRequestModel returns the model of a host's span as a request's span would have it, or "".
func (a *Adapter) getRequestModel(span sdktrace.ReadOnlySpan) string {
	for _, kv := range span.Attributes() {
		if kv.Key == semconv.RequestModel {
			return a.policy.RedactModel(kv.Value.AsString())
		}
	}
	return ""
}

func hasAttribute(attributes []attribute.KeyValue, key attribute.Key) bool {
	return slices.ContainsFunc(attributes, func(kv attribute.KeyValue) bool { return kv.Key == key })
}

type spanWithAttributes struct {
	sdktrace.ReadOnlySpan
	attributes []attribute.KeyValue
}

func (s spanWithAttributes) Attributes() []attribute.KeyValue { return s.attributes }
