package adapter

import (
	"context"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/internal/instruments"
	"github.com/agentotel/agentotel/internal/otlp"
	"github.com/agentotel/agentotel/internal/semconv"
	"github.com/agentotel/agentotel/redact"
)

// toolEvidence is what a call shows of whether its tool exists. A model can invent a name, and put anything in it.
type toolEvidence uint8

const (
	// toolUnknown is for a name from a model, which is exported only if something else has shown that the tool exists.
	toolUnknown toolEvidence = iota
	// toolNamedByHost is for a name from a typed call, which the host may not have checked.
	toolNamedByHost
	toolExists
)

// Tool is a tool call.
type Tool struct{ handle }

// StartTool starts a call of the tool called name. [RunInfo.Tools] says which names are exported.
func (t Turn) StartTool(callID, name string) Tool { return t.startTool(callID, name) }

// StartTool starts a call that this one makes.
func (t Tool) StartTool(callID, name string) Tool { return t.startTool(callID, name) }

func (h handle) startTool(callID, name string) (tool Tool) {
	r := h.run
	r.update(func() { tool = r.startHostTool(h.id, callID, name) })
	return tool
}

// StartRequest starts a model request that the tool makes. It has no effect on the turns or the run's outcome.
func (t Tool) StartRequest(info RequestInfo) (request Request) {
	r := t.run
	r.update(func() {
		i := r.startRequestSpan(t.id, r.clock.now(), info)
		r.spans.open[i].detail.insideTool = true
		request = Request{r.getSpanHandle(i)}
	})
	return request
}

// CallID returns the id of an open call, as its span carries it.
func (t Tool) CallID() (callID string) {
	t.update(func(i int) { callID = t.run.spans.open[i].callID })
	return callID
}

// Name returns the tool name that an open call was started with.
func (t Tool) Name() (name string) {
	t.update(func(i int) { name = t.run.spans.open[i].name })
	return name
}

// Capture offers the call's arguments or result. It is discarded unless capture is on for its kind.
func (t Tool) Capture(kind event.ContentKind, text string) { t.offerContent(kind, text) }

// End ends the call: ok if err is nil, cancelled if it is a cancellation, else an error.
func (t Tool) End(err error) {
	r := t.run
	t.update(func(i int) {
		var result instruments.SpanResult
		if err != nil {
			var callContext context.Context
			if detail := r.spans.open[i].detail; detail != nil {
				callContext = detail.ctx
			}
			result = classifyError(err, event.FailureTool, callContext, r.ctx)
			r.captureError(&r.spans.open[i], err)
		}
		r.endTool(i, r.clock.now(), nil, &result)
	})
}

// EndDeferred is End for `defer tool.EndDeferred(&err)`. A panic ends the call as an error, and continues.
func (t Tool) EndDeferred(err *error) { endDeferred(recover(), err, t.End) }

func (r *Run) startHostTool(parent trace.SpanID, callID, name string) Tool {
	i := r.startTool(trace.SpanID{}, parent, r.clock.now(), callID, name, toolNamedByHost)
	if r.binding != nil {
		r.claimExpectedCall(&r.spans.open[i])
	}
	return Tool{r.getSpanHandle(i)}
}

// startTool returns the index of the new call. id is zero unless the source chose one.
func (r *Run) startTool(id, parent trace.SpanID, at int64, callID, name string, evidence toolEvidence) int {
	return r.startSpan(&openSpan{
		kind: toolSpan, id: id, parent: parent, start: at,
		callID: r.adapter.policy.RedactID(callID), name: r.adapter.limitToolName(name), toolKnown: evidence,
	})
}

// limitToolName bounds the name that an open call holds. It checks for a secret first, which a truncation could split.
func (a *Adapter) limitToolName(name string) string {
	if len(name) > redact.MaxLength {
		return a.policy.RedactName(name)
	}
	return name
}

// resolveTool returns how the call's tool may be named.
func (r *Run) resolveTool(call *openSpan) redact.Tool {
	policy := r.adapter.policy
	if r.tools != nil {
		if !slices.Contains(r.tools, call.name) {
			return redact.Tool{Name: redact.Other}
		}
		return policy.ResolveTool(call.name, true)
	}
	category, builtIn := r.stream.Tools[call.name]
	tool := policy.ResolveTool(call.name, builtIn || call.toolKnown == toolExists)
	if builtIn && category < event.NumCategories {
		if _, configured := r.adapter.config.Redact.Tools[call.name]; !configured {
			tool.Category = category
		}
	} else if tool.Name == redact.Other && call.toolKnown == toolNamedByHost && isToolIdentifier(call.name) {
		tool = policy.ResolveTool(call.name, true)
	}
	return tool
}

// isToolIdentifier reports whether name has only the characters that some provider accepts in a tool's name.
func isToolIdentifier(name string) bool {
	return !strings.ContainsFunc(name, func(c rune) bool {
		return (c < 'a' || c > 'z') && (c < 'A' || c > 'Z') && (c < '0' || c > '9') && !strings.ContainsRune("_-.:/", c)
	})
}

// endTool takes the usage that the tool reports in details, which may be nil.
func (r *Run) endTool(i int, at int64, details *event.Request, result *instruments.SpanResult) {
	r.measureSpan(i, at, result)
	call := &r.spans.open[i]
	tool := r.resolveTool(call)
	callID := r.adapter.policy.RedactCallID(call.callID, call.name, tool)
	r.summary.Tools[tool.Category][result.Outcome]++
	if result.Outcome == event.Error {
		r.summary.ToolErrors++
	}
	proven := call.toolKnown != toolNamedByHost || result.Outcome == event.OK || r.tools != nil
	r.adapter.meters.RecordToolCall(tool.Name, tool.Category, proven, result)
	if r.stream.OnToolEnd != nil {
		record := &r.writer.toolRecord
		*record = event.ToolRecord{
			SpanID: call.id, CallID: callID, Name: tool.Name, Category: tool.Category,
			Outcome: result.Outcome, Start: time.Unix(0, call.start), Duration: result.Duration,
		}
		r.adapter.runs.callHost(func() { r.stream.OnToolEnd(&r.summary, record) })
	}
	var usage *event.UsageRecord
	if details != nil && (details.Usage != event.Usage{} || !details.Key.IsZero()) {
		model := r.adapter.newModel(semconv.ExecuteTool, details.Provider, details.Model)
		usage = new(r.recordUsage(i, at, event.UsageOfTool, model, details, result))
	}
	r.emitSpan(i, result, func(span otlp.Span) otlp.Span {
		span = append(span, r.getToolFields(tool)...).AppendString(semconv.ToolCallID, callID)
		if usage != nil {
			span = appendOwnUsage(span, usage)
		}
		return span
	})
}

// getToolFields returns what all of the run's calls of tool have in common.
func (r *Run) getToolFields(tool redact.Tool) otlp.Span {
	last := &r.writer.lastTools[tool.Category]
	if last.name != tool.Name || last.agent != r.summary.Agent || last.fields == nil {
		last.name, last.agent, last.fields = tool.Name, r.summary.Agent, last.fields[:0].
			AppendName(trace.SpanKindInternal, semconv.ExecuteTool, tool.Name).
			AppendString(semconv.Operation, semconv.ExecuteTool).
			AppendString(semconv.AgentName, r.summary.Agent).
			AppendString(semconv.ToolName, tool.Name).
			AppendString(semconv.ToolCategory, tool.Category.String())
	}
	return last.fields
}
