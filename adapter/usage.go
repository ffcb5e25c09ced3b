package adapter

import (
	"math"
	"slices"
	"strings"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/internal/instruments"
	"github.com/agentotel/agentotel/internal/otlp"
	"github.com/agentotel/agentotel/internal/semconv"
)

// A larger number is invalid. One would spoil a counter for the life of the process.
const (
	maxTokens  = 1 << 40
	maxCostUSD = 1e9
)

// recordUsage validates, prices and counts the usage in details, which the open span at index i will carry.
func (r *Run) recordUsage(
	i int, at int64, kind event.UsageKind, model instruments.Model, details *event.Request, result *instruments.SpanResult,
) event.UsageRecord {
	record := event.UsageRecord{
		Key: details.Key, SpanID: r.spans.open[i].id, Kind: kind, Time: time.Unix(0, at), Provider: model.Provider, Model: model.Name,
	}
	var invalidCount int
	if record.Usage, invalidCount = sanitizeUsage(details.Usage); invalidCount > 0 {
		r.summary.InvalidNumbers += invalidCount
		r.adapter.runs.invalidNumberCount.Add(int64(invalidCount))
	}
	if record.Usage != (event.Usage{}) {
		r.adapter.priceUsage(&record, details.ResponseModel)
		r.summary.Usage.Add(record.Usage)
		switch record.CostSource {
		case event.CostEstimated:
			r.summary.EstimatedCostUSD += record.Usage.CostUSD
		case event.CostUnknown:
			r.summary.UnpricedRequests++
		}
		r.adapter.meters.RecordUsage(model, record.Usage, record.CostSource)
	}
	// An incomplete request has no key, so a later record of it would count again.
	if r.stream.OnUsage != nil && result.Outcome != event.Incomplete {
		r.writer.usageRecord = record
		r.adapter.runs.callHost(func() { r.stream.OnUsage(&r.summary, &r.writer.usageRecord) })
	}
	return record
}

// sanitizeUsage zeroes each number that is negative or out of range. An input total below its cached parts
// is taken to exclude them, as Anthropic's does, so they are added to it.
func sanitizeUsage(usage event.Usage) (_ event.Usage, invalidCount int) {
	for _, tokens := range [...]*int64{&usage.Input, &usage.Output, &usage.CacheRead, &usage.CacheWrite, &usage.CacheWrite1h, &usage.Reasoning} {
		if *tokens < 0 || *tokens > maxTokens {
			*tokens, invalidCount = 0, invalidCount+1
		}
	}
	if usage.CostUSD < 0 || usage.CostUSD > maxCostUSD || math.IsNaN(usage.CostUSD) {
		usage.CostUSD, invalidCount = 0, invalidCount+1
	}
	if cached := usage.CacheRead + usage.CacheWrite; cached > usage.Input {
		usage.Input, invalidCount = usage.Input+cached, invalidCount+1
	}
	if usage.CacheWrite1h > usage.CacheWrite {
		usage.CacheWrite1h, invalidCount = usage.CacheWrite, invalidCount+1
	}
	return usage, invalidCount
}

// priceUsage sets the record's cost source, and its cost if the agent reported none.
// The response names the model that was billed. If it only adds a date to the requested name, that name comes first, so that a user's price for it applies.
func (a *Adapter) priceUsage(record *event.UsageRecord, responseModel string) {
	if record.Usage.CostUSD > 0 {
		record.CostSource = event.CostReported
		return
	}
	models := [...]string{"", record.Model}
	if responseModel != record.Model {
		models[0] = a.policy.RedactModel(responseModel)
	}
	if suffix, found := strings.CutPrefix(models[0], record.Model); found && strings.HasPrefix(suffix, "-20") {
		slices.Reverse(models[:])
	}
	for _, model := range models {
		if model == "" {
			continue
		}
		if cost, priced := a.prices.EstimateCost(record.Provider, model, record.Time, record.Usage); priced {
			record.Usage.CostUSD, record.CostSource = cost, event.CostEstimated
			return
		}
	}
}

// recordUsageSpan records usage on a span without a duration, which has no effect on the run's outcome.
// With [event.UsageOfRequest] it is a request's span.
func (r *Run) recordUsageSpan(at int64, kind event.UsageKind, model instruments.Model, details *event.Request) {
	r.recordUsageOfCall(at, kind, &spanDetail{model: model}, details)
}

func (r *Run) recordUsageOfCall(at int64, kind event.UsageKind, call *spanDetail, details *event.Request) {
	model := call.model
	i := r.startSpan(&openSpan{kind: usageSpan, id: details.Key.SpanID(), parent: r.getDefaultParentID(), start: at})
	var result instruments.SpanResult
	record := r.recordUsage(i, at, kind, model, details, &result)
	r.emitSpan(i, &result, func(span otlp.Span) otlp.Span {
		if kind == event.UsageOfRequest {
			return r.appendModelCall(span.AppendName(trace.SpanKindClient, semconv.Chat, model.Name), call, &record, 0)
		}
		return r.appendModelCall(span.AppendName(trace.SpanKindInternal, semconv.Usage, model.Name), call, &record, 0)
	})
}

// unfinishedRequest is a request or compaction whose span was emitted as incomplete.
type unfinishedRequest struct {
	id      trace.SpanID
	model   instruments.Model
	sdkSpan sdktrace.ReadWriteSpan
}

// rememberUnfinished is for a run of typed calls. A stream has no handles to end late.
func (r *Run) rememberUnfinished(i int) {
	if r.stream == &noStreamConfig {
		open := &r.spans.open[i]
		r.unfinishedRequests = appendBounded(r.unfinishedRequests, unfinishedRequest{open.id, open.detail.model, r.findSDKSpan(open.detail)})
	}
}

// takeUnfinished takes the mutex, and also works on a run that has ended.
func (r *Run) takeUnfinished(id trace.SpanID) (unfinishedRequest, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return takeFirst(&r.unfinishedRequests, func(request unfinishedRequest) bool { return request.id == id })
}

// recordLateUsage records the usage of a request whose span was emitted as incomplete, on a child of that span.
func (h handle) recordLateUsage(details *event.Request) {
	if h.run == nil || details.Usage == (event.Usage{}) {
		return
	}
	a := h.run.adapter
	defer a.runs.recoverPanic()
	if request, found := h.run.takeUnfinished(h.id); found {
		holder := a.newRun(h.Context(h.run.ctx), runOptions{id: h.run.ID(), standalone: true, stream: &noStreamConfig})
		holder.update(func() {
			holder.recordUsageOfCall(holder.clock.now(), event.UsageOfRun, &spanDetail{model: request.model, sdkSpan: request.sdkSpan}, details)
			holder.forceEnd()
		})
	}
}

// tokenCounts and tokenKeys are in the order of [listTokenCounts].
type (
	tokenCounts [5]int64
	tokenKeys   [len(tokenCounts{})]string
)

func listTokenCounts(usage *event.Usage) tokenCounts {
	return tokenCounts{usage.Input, usage.Output, usage.CacheRead, usage.CacheWrite, usage.Reasoning}
}

var (
	ownTokenKeys = tokenKeys{
		semconv.InputTokens, semconv.OutputTokens, semconv.CacheReadTokens, semconv.CacheWriteTokens, semconv.ReasoningTokens,
	}
	totalTokenKeys = tokenKeys{
		semconv.TotalInputTokens, semconv.TotalOutputTokens, semconv.TotalCacheReadTokens, semconv.TotalCacheWriteTokens, semconv.TotalReasoningTokens,
	}
)

// appendTokens always adds the input and the output, and their parts where those are above zero.
func appendTokens(span otlp.Span, counts tokenCounts, keys *tokenKeys) otlp.Span {
	for i, count := range counts {
		if i < 2 || count > 0 {
			span = span.AppendInt(keys[i], count)
		}
	}
	return span
}

// appendOwnUsage adds nothing for usage that was not reported.
func appendOwnUsage(span otlp.Span, record *event.UsageRecord) otlp.Span {
	if record.Usage == (event.Usage{}) {
		return span
	}
	return appendCost(appendTokens(span, listTokenCounts(&record.Usage), &ownTokenKeys), record)
}

// appendCost adds nothing for usage without a price.
func appendCost(span otlp.Span, record *event.UsageRecord) otlp.Span {
	if record.CostSource == event.CostUnknown {
		return span
	}
	return span.AppendFloat(semconv.Cost, record.Usage.CostUSD).AppendString(semconv.CostSource, record.CostSource.String())
}

func appendTotalUsage(span otlp.Span, summary *event.RunSummary) otlp.Span {
	span = appendTokens(span, listTokenCounts(&summary.Usage), &totalTokenKeys)
	if summary.Usage.CostUSD > 0 || summary.UnpricedRequests == 0 {
		span = span.AppendFloat(semconv.TotalCost, summary.Usage.CostUSD)
	}
	if summary.EstimatedCostUSD > 0 {
		span = span.AppendFloat(semconv.TotalEstimatedCost, summary.EstimatedCostUSD)
	}
	if summary.UnpricedRequests > 0 {
		span = span.AppendInt(semconv.UnpricedRequests, int64(summary.UnpricedRequests))
	}
	if summary.InvalidNumbers > 0 {
		span = span.AppendInt(semconv.InvalidNumbers, int64(summary.InvalidNumbers))
	}
	return span
}
