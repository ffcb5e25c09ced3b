// Package instruments records the agent metrics. Every label has a closed or capped set of values.
package instruments

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/internal/semconv"
)

// How many values an open-ended label can have in one process, beside _OTHER.
const (
	MaxTools = 64
	// MaxUnprovenTools is for names of which no call has succeeded, so that invented ones cannot displace real ones.
	MaxUnprovenTools = 16
	MaxModels        = 32
	MaxAgents        = 16
)

// The conventions' bounds end at 82 s and 7 min. Ours keep doubling, to 87 min
// and 3.6 h, because builds and coding runs take longer.
const (
	firstCallBound, callBounds = 10 * time.Millisecond, 20
	firstRunBound, runBounds   = 100 * time.Millisecond, 18
)

// Model labels a model request.
type Model struct{ Operation, Provider, Name string }

// Instruments records the agent metrics. It is safe for concurrent use. Names must have been redacted.
// A nil value records nothing.
type Instruments struct {
	tools, unprovenTools *boundedLabelCache[string]
	models               *boundedLabelCache[Model]
	agents               *boundedLabelCache[string]
	nested               *boundedLabelCache[string]

	// toolCalls is observed, not added to, which saves a lookup on the busiest path. So are tokens.
	toolCalls [event.NumCategories][event.NumOutcomes]atomic.Int64
	// period counts collections.
	period atomic.Uint32

	runs, retries, compactions, unpriced                   metric.Int64Counter
	cost                                                   metric.Float64Counter
	runDuration, toolDuration, requestDuration, firstChunk metric.Float64Histogram
	runRequests, runToolCalls, requestInput, requestOutput metric.Int64Histogram
}

// New makes the instruments in provider.
func New(provider metric.MeterProvider) (*Instruments, error) {
	f := Factory{Meter: provider.Meter(semconv.Scope)}
	calls, runs := exponentialBounds(firstCallBound.Seconds(), 2, callBounds), exponentialBounds(firstRunBound.Seconds(), 2, runBounds)
	counts, tokens := exponentialBounds(1, 2, 12), exponentialBounds(1, 4, 14)
	m := &Instruments{
		tools:         newBoundedLabelCache(MaxTools, semconv.Other, describeTool),
		unprovenTools: newBoundedLabelCache(MaxUnprovenTools, semconv.Other, describeTool),
		models: newBoundedLabelCache(MaxModels, Model{semconv.Other, semconv.Other, semconv.Other}, func(model Model) []attribute.KeyValue {
			return []attribute.KeyValue{
				attribute.String(semconv.Operation, model.Operation),
				attribute.String(semconv.Provider, cmp.Or(model.Provider, "unknown")),
				attribute.String(semconv.RequestModel, cmp.Or(model.Name, "unknown")),
			}
		}),
		agents: newBoundedLabelCache(MaxAgents, semconv.Other, describeAgent(false)),
		nested: newBoundedLabelCache(MaxAgents, semconv.Other, describeAgent(true)),

		runs:        f.newCounter(semconv.MetricRuns, "{run}", "Runs, by how they ended."),
		retries:     f.newCounter(semconv.MetricRetries, "{retry}", "Automatic retries of a failed request."),
		compactions: f.newCounter(semconv.MetricCompactions, "{compaction}", "Compactions of the context."),
		unpriced:    f.newCounter(semconv.MetricUnpriced, "{request}", "Requests with tokens, no reported cost and no price."),

		runDuration:     f.newSecondsHistogram(semconv.MetricRunDuration, "Duration of a run.", runs),
		toolDuration:    f.newSecondsHistogram(semconv.MetricToolDuration, "Duration of a tool call.", calls),
		requestDuration: f.newSecondsHistogram(semconv.MetricRequestDuration, "Duration of a model request.", calls),
		firstChunk:      f.newSecondsHistogram(semconv.MetricFirstChunk, "Time to a response's first chunk.", calls),
		runRequests:     f.newHistogram(semconv.MetricRunRequests, "{inference_call}", "Model requests in a run.", counts),
		runToolCalls:    f.newHistogram(semconv.MetricRunToolCalls, "{tool_call}", "Tool calls in a run.", counts),
		requestInput:    f.newHistogram(semconv.MetricRequestInput, "{token}", "Input tokens of a request.", tokens),
		requestOutput:   f.newHistogram(semconv.MetricRequestOutput, "{token}", "Output tokens of a request.", tokens),
	}
	var costErr error
	m.cost, costErr = f.Meter.Float64Counter(semconv.MetricCost, metric.WithUnit("{USD}"), metric.WithDescription("Cost, as the agent reports it or as estimated from a price table."))
	f.ObserveCounter(semconv.MetricToolCalls, "{call}", "Tool calls, by category and outcome.", m.observeToolCalls)
	for kind, counter := range tokenCounters {
		f.ObserveCounter(counter.name, "{token}", counter.description, func(observe Observer) {
			for _, model := range *m.models.known.Load() {
				observe(model.tokens[kind].Load(), append(slices.Clip(model.attributes), attribute.String(semconv.TokenModality, "unknown"))...)
			}
		})
	}
	return m, errors.Join(f.Err, costErr)
}

// tokenCounters are in the order in which RecordUsage adds to them.
var tokenCounters = [...]struct{ name, description string }{
	{semconv.MetricInput, "Input tokens, cached ones included."},
	{semconv.MetricOutput, "Output tokens, reasoning included."},
	{semconv.MetricCacheRead, "Input tokens read from the cache."},
	{semconv.MetricCacheWrite, "Input tokens written to the cache."},
	{semconv.MetricReasoning, "Output tokens spent on reasoning."},
}

func describeTool(name string) []attribute.KeyValue {
	return []attribute.KeyValue{attribute.String(semconv.ToolName, name)}
}

func describeAgent(nested bool) func(string) []attribute.KeyValue {
	return func(name string) []attribute.KeyValue {
		return []attribute.KeyValue{attribute.String(semconv.AgentName, cmp.Or(name, "unknown")), attribute.Bool(semconv.Nested, nested)}
	}
}

func (m *Instruments) observeToolCalls(observe Observer) {
	m.period.Add(1)
	for category := range event.Category(event.NumCategories) {
		for outcome := range event.Outcome(event.NumOutcomes) {
			observe(m.toolCalls[category][outcome].Load(),
				attribute.String(semconv.ToolCategory, category.String()), attribute.String(semconv.Outcome, outcome.String()))
		}
	}
}

// SpanResult is how and after how long something ended.
type SpanResult struct {
	Outcome event.Outcome
	// Failure is set when Outcome is Error.
	Failure  event.Failure
	Duration time.Duration
	Span     Span
}

// RecordToolCall counts a tool call. proven says that the tool is known to exist. An incomplete call has no duration to record.
func (m *Instruments) RecordToolCall(name string, category event.Category, proven bool, end *SpanResult) {
	if m == nil {
		return
	}
	m.toolCalls[category][end.Outcome].Add(1)
	if end.Outcome == event.Incomplete {
		return
	}
	cache := m.tools
	if !proven && !cache.contains(name) {
		cache = m.unprovenTools
	}
	m.recordDuration(m.toolDuration, cache.get(name), end, firstCallBound)
}

// RecordRequest records a model request's duration and size. firstChunk is zero when unknown.
func (m *Instruments) RecordRequest(model Model, usage event.Usage, firstChunk time.Duration, end *SpanResult) {
	if m == nil {
		return
	}
	ctx, labels := context.Background(), m.models.get(model)
	if end.Outcome != event.Incomplete {
		m.recordDuration(m.requestDuration, labels, end, firstCallBound)
	}
	options := labels.with(event.NoFailure).options
	if firstChunk > 0 {
		m.firstChunk.Record(ctx, firstChunk.Seconds(), options...)
	}
	if usage.Input+usage.Output > 0 {
		m.requestInput.Record(ctx, usage.Input, options...)
		m.requestOutput.Record(ctx, usage.Output, options...)
	}
}

// RecordUsage counts tokens and cost.
func (m *Instruments) RecordUsage(model Model, usage event.Usage, source event.CostSource) {
	if m == nil {
		return
	}
	ctx, labels := context.Background(), m.models.get(model)
	if source == event.CostUnknown {
		m.unpriced.Add(ctx, 1, labels.byCostSource[source]...)
	} else if usage.CostUSD > 0 {
		m.cost.Add(ctx, usage.CostUSD, labels.byCostSource[source]...)
	}
	for kind, tokens := range [len(tokenCounters)]int64{usage.Input, usage.Output, usage.CacheRead, usage.CacheWrite, usage.Reasoning} {
		if tokens > 0 {
			labels.tokens[kind].Add(tokens)
		}
	}
}

// RecordRun counts a run.
func (m *Instruments) RecordRun(run *event.RunSummary, end *SpanResult) {
	if m == nil {
		return
	}
	ctx, agents := context.Background(), m.agents
	if run.Nested {
		agents = m.nested
	}
	m.runs.Add(ctx, 1, metric.WithAttributes(attribute.String(semconv.Outcome, run.Outcome.String()),
		attribute.Bool(semconv.HadToolErrors, run.ToolErrors > 0), attribute.Bool(semconv.Nested, run.Nested)))
	labels := agents.get(run.Agent)
	m.recordDuration(m.runDuration, labels, end, firstRunBound)
	m.runRequests.Record(ctx, int64(run.Requests), labels.with(event.NoFailure).options...)
	m.runToolCalls.Record(ctx, int64(run.Tools.Total()), labels.with(event.NoFailure).options...)
}

// RecordRetry counts a retry.
func (m *Instruments) RecordRetry() {
	if m != nil {
		m.retries.Add(context.Background(), 1)
	}
}

// RecordCompaction counts a compaction.
func (m *Instruments) RecordCompaction(reason event.CompactionReason, outcome event.Outcome) {
	if m == nil {
		return
	}
	m.compactions.Add(context.Background(), 1, metric.WithAttributes(
		attribute.String(semconv.CompactionReason, reason.String()), attribute.String(semconv.Outcome, outcome.String())))
}

func (m *Instruments) recordDuration(histogram metric.Float64Histogram, labels *labels, end *SpanResult, firstBound time.Duration) {
	series := labels.with(end.Failure)
	histogram.Record(series.context(m.period.Load(), end.Span, end.Duration, firstBound), end.Duration.Seconds(), series.options...)
}
