package adapter

import (
	"context"
	"slices"
	"strings"
	"sync"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/internal/instruments"
	"github.com/agentotel/agentotel/internal/otlp"
	"github.com/agentotel/agentotel/internal/semconv"
)

// An SDK's span that does not pass through the adapter keeps its gen_ai.usage.*, since OpenTelemetry cannot remove an attribute.
// The request's span then omits its tokens, and those that the SDK's span turns out to lack go on a usage span.
// Cost, metrics and the run's totals are not affected. duplicate_usage.go is for a span that does pass through.

// anthropicScope begins the instrumentation scope of the Anthropic SDK's spans, on each platform.
const anthropicScope = "com.anthropic.sdk.go"

// asSDKSpan returns span if it is one on which an SDK will export token counts, and otherwise nil.
func asSDKSpan(span trace.Span) sdktrace.ReadWriteSpan {
	sdkSpan, readable := span.(sdktrace.ReadWriteSpan)
	if !readable || !strings.HasPrefix(sdkSpan.InstrumentationScope().Name, anthropicScope) ||
		!sdkSpan.SpanContext().IsSampled() || !slices.Contains(sdkSpan.Attributes(), attribute.String(semconv.Operation, semconv.Chat)) {
		return nil
	}
	return sdkSpan
}

// observedProviders has a key for each provider that has an [sdkSpanObserver].
var observedProviders sync.Map

// observeGlobalProvider is called for each request, since a host can set its provider at any time.
func observeGlobalProvider() {
	if provider, isSDK := otel.GetTracerProvider().(*sdktrace.TracerProvider); isSDK {
		if _, observed := observedProviders.LoadOrStore(provider, nil); !observed {
			provider.RegisterSpanProcessor(sdkSpanObserver{})
		}
	}
}

// sdkSpanObserver finds an SDK's span that starts inside a request. It changes and exports nothing.
type sdkSpanObserver struct{}

func (sdkSpanObserver) OnStart(ctx context.Context, span sdktrace.ReadWriteSpan) {
	h := getContextHandle(ctx)
	if h.run == nil || asSDKSpan(span) == nil {
		return
	}
	r, model := h.run, h.run.adapter.getRequestModel(span)
	r.update(func() {
		i := r.spans.indexByID(h.id)
		if i < 0 || !r.spans.open[i].isModelCall() {
			// A host may pass the SDK the context of the run or turn instead of the request's.
			i = r.spans.lastIndexFunc(func(open *openSpan) bool {
				return open.isModelCall() && open.detail.ctx == nil && open.detail.sdkSpan == nil && open.detail.model.Name == model
			})
		}
		if i >= 0 {
			r.spans.open[i].detail.sdkSpan = span
		}
	})
}

func (sdkSpanObserver) OnEnd(sdktrace.ReadOnlySpan)      {}
func (sdkSpanObserver) ForceFlush(context.Context) error { return nil }
func (sdkSpanObserver) Shutdown(context.Context) error   { return nil }

// findSDKSpan returns the SDK's span for a model call, unless that passes through the adapter.
func (r *Run) findSDKSpan(call *spanDetail) sdktrace.ReadWriteSpan {
	if call.sdkSpan == nil || r.adapter.exportsSpansOf(call.sdkSpan.TracerProvider()) {
		return nil
	}
	return call.sdkSpan
}

// omittedUsage is the usage of the requests that one SDK's span stands for. With middleware there can be several.
type omittedUsage struct {
	sdkSpan sdktrace.ReadWriteSpan
	model   instruments.Model
	usage   event.Usage
}

// omitTokens reports whether the span of a model call must omit its tokens, and if so retains them.
func (r *Run) omitTokens(call *spanDetail, record *event.UsageRecord) bool {
	sdkSpan := r.findSDKSpan(call)
	if sdkSpan == nil || record.Usage == (event.Usage{}) {
		return false
	}
	i := slices.IndexFunc(r.omittedUsages, func(omitted omittedUsage) bool { return omitted.sdkSpan == sdkSpan })
	if i < 0 {
		i, r.omittedUsages = len(r.omittedUsages), append(r.omittedUsages, omittedUsage{sdkSpan: sdkSpan, model: call.model})
	}
	r.omittedUsages[i].usage.Add(record.Usage)
	return true
}

// reconcileOmittedUsages finds the tokens that the SDKs' ended spans lack, such as those of a compaction or of a raw response.
// It emits them at the run's end, so that the sum is right even if concurrent requests were matched with each other's spans.
// Then, or at a limit, it cannot wait for a span that is open, and sets the counts on that span.
func (r *Run) reconcileOmittedUsages(at int64, runEnding bool) {
	if len(r.omittedUsages) == 0 && len(r.missingTokens) == 0 {
		return
	}
	canWait := !runEnding && len(r.omittedUsages)+len(r.missingTokens) < maxOpenInRun
	r.omittedUsages = slices.DeleteFunc(r.omittedUsages, func(omitted omittedUsage) bool {
		if canWait && omitted.sdkSpan.IsRecording() {
			return false
		}
		r.addMissingTokens(&omitted)
		return true
	})
	if canWait {
		return
	}
	for model, counts := range r.missingTokens {
		for i := range counts {
			counts[i] = max(0, counts[i])
		}
		if counts != (tokenCounts{}) {
			r.emitTokenSpan(at, model, counts)
		}
	}
	r.missingTokens = nil
}

func (r *Run) addMissingTokens(omitted *omittedUsage) {
	missing := r.missingTokens[omitted.model]
	for i, count := range listTokenCounts(&omitted.usage) {
		if missing[i] += count; count > 0 && omitted.sdkSpan.IsRecording() {
			omitted.sdkSpan.SetAttributes(attribute.Int64(ownTokenKeys[i], count))
		}
	}
	for _, kv := range omitted.sdkSpan.Attributes() {
		if i := slices.Index(ownTokenKeys[:], string(kv.Key)); i >= 0 {
			missing[i] -= kv.Value.AsInt64()
		}
	}
	if r.missingTokens == nil {
		r.missingTokens = map[instruments.Model]tokenCounts{}
	}
	r.missingTokens[omitted.model] = missing
}

func (r *Run) emitTokenSpan(at int64, model instruments.Model, counts tokenCounts) {
	i := r.startSpan(&openSpan{kind: usageSpan, parent: r.getDefaultParentID(), start: at})
	r.emitSpan(i, &instruments.SpanResult{}, func(span otlp.Span) otlp.Span {
		span = appendModel(span.AppendName(trace.SpanKindInternal, semconv.Usage, model.Name), model.Provider, model.Name)
		return appendTokens(span, counts, &ownTokenKeys)
	})
}
