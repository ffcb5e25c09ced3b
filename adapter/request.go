package adapter

import (
	"cmp"
	"crypto/sha256"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/internal/instruments"
	"github.com/agentotel/agentotel/internal/otlp"
	"github.com/agentotel/agentotel/internal/semconv"
)

// RequestInfo describes a model request as it is sent.
type RequestInfo struct {
	Provider, Model string
	// ToolResults is how many new tool results it carries back to the model.
	ToolResults int
	// Streamed says that the response is requested as a stream. [Request.FirstChunk] also sets it.
	Streamed bool
}

// Response describes a model's response. Every field is optional.
type Response struct {
	ID, Model, FinishReason string
	Usage                   event.Usage
}

// Request is a model request.
type Request struct{ handle }

// StartRequest starts a model request. Call it just before sending.
func (t Turn) StartRequest(info RequestInfo) (request Request) {
	r := t.run
	r.update(func() { request = Request{r.getSpanHandle(r.startRequest(t.id, r.clock.now(), info))} })
	return request
}

// FirstChunk records that the response has begun to stream. Only the first call counts.
func (q Request) FirstChunk() {
	q.update(func(i int) { q.run.recordFirstChunk(i, time.Time{}) })
}

// Capture offers a prompt or a reply. It is discarded unless capture is on for its kind.
func (q Request) Capture(kind event.ContentKind, text string) { q.offerContent(kind, text) }

// End ends the request. Only err's class and HTTP status leave the process; wrap an [event.Failure]
// to choose the class. After the run's end, the usage is recorded on a span of its own.
func (q Request) End(response Response, err error) {
	r, open := q.run, false
	details := event.Request{ResponseID: response.ID, ResponseModel: response.Model, FinishReason: response.FinishReason, Usage: response.Usage}
	q.update(func(i int) {
		open = true
		result, httpStatus := classifyRequestError(err, r.spans.open[i].detail.ctx, r.ctx)
		r.captureError(&r.spans.open[i], err)
		r.propagateOutcome(i, &result, details.FinishReason)
		r.endRequest(i, r.clock.now(), &details, httpStatus, &result)
	})
	if !open {
		q.recordLateUsage(&details)
	}
}

// EndDeferred is for `defer request.EndDeferred(&err)`. It ends a request that End has not ended. A panic is an error, and continues.
func (q Request) EndDeferred(err *error) {
	endDeferred(recover(), err, func(err error) { q.End(Response{}, err) })
}

func (r *Run) startRequest(parent trace.SpanID, at int64, info RequestInfo) int {
	r.lastResult = lastResult{}
	return r.startRequestSpan(parent, at, info)
}

func (r *Run) startRequestSpan(parent trace.SpanID, at int64, info RequestInfo) int {
	observeGlobalProvider()
	r.reconcileOmittedUsages(at, false)
	if r.lastModel.Operation == "" || info.Provider != r.lastModel.Provider || info.Model != r.lastModel.Name {
		r.lastModel = r.adapter.newModel(semconv.Chat, info.Provider, info.Model)
	}
	request := r.spans.newDetail()
	request.model, request.toolResults, request.streamed, request.successCountAtStart = r.lastModel, info.ToolResults, info.Streamed, r.successCount
	return r.startSpan(&openSpan{kind: requestSpan, parent: parent, start: at, detail: request})
}

func (a *Adapter) newModel(operation, provider, name string) instruments.Model {
	return instruments.Model{
		Operation: operation, Provider: strings.Clone(a.policy.RedactName(provider)), Name: strings.Clone(a.policy.RedactModel(name)),
	}
}

// recordFirstChunk takes the source's time, or zero for now.
func (r *Run) recordFirstChunk(i int, at time.Time) {
	if request := r.spans.open[i].detail; request.firstChunk == 0 {
		request.firstChunk, request.streamed = r.clock.resolveTime(at), true
	}
}

// propagateOutcome makes the result of the request at index i that of its turn and, until there is another, of the run.
// A request that failed while another succeeded, as the loser of a hedged pair does, decides nothing.
func (r *Run) propagateOutcome(i int, result *instruments.SpanResult, finishReason string) {
	request := &r.spans.open[i]
	if request.detail.insideTool || result.Outcome != event.OK && r.successCount > request.detail.successCountAtStart {
		return
	}
	if result.Outcome == event.OK {
		r.successCount, r.toolCountAtSuccess = r.successCount+1, r.summary.Tools.Total()
	}
	r.lastResult = lastResult{
		aborted: result.Outcome == event.Cancelled, failure: result.Failure,
		truncated: semconv.NormalizeFinishReason(finishReason) == semconv.FinishLength,
	}
	if parent := r.spans.indexByID(request.parent); parent >= 0 && r.spans.open[parent].kind == turnSpan {
		turn := r.spans.open[parent].detail
		turn.result, turn.hasResponse = *result, true
	}
}

func (r *Run) endRequest(i int, at int64, details *event.Request, httpStatus int, result *instruments.SpanResult) {
	open, policy := &r.spans.open[i], r.adapter.policy
	open.id = cmp.Or(details.Key.SpanID(), open.id)
	r.measureSpan(i, at, result)
	request := open.detail
	firstChunk := time.Duration(request.firstChunk - open.start)
	if firstChunk < 0 || firstChunk > result.Duration {
		firstChunk = 0 // no chunk came, or the stream is a replay
	}
	if r.summary.Requests == 0 && (!details.RequestTime.IsZero() || details.ResponseID != "") {
		digest := sha256.Sum256(append(append(strconv.AppendInt(make([]byte, 0, 128), details.RequestTime.UnixMilli(), 10), ' '), details.ResponseID...))
		copy(r.summary.Fingerprint[:], digest[:])
	}
	r.summary.Requests++
	r.summary.Model, r.lastRequestEnd = cmp.Or(request.model.Name, r.summary.Model), at
	record := r.recordUsage(i, at, event.UsageOfRequest, request.model, details, result)
	r.adapter.meters.RecordRequest(request.model, record.Usage, firstChunk, result)

	r.emitSpan(i, result, func(span otlp.Span) otlp.Span {
		finishReason := policy.RedactName(semconv.NormalizeFinishReason(details.FinishReason))
		request.finishReason = cmp.Or(finishReason, getDefaultFinishReason(result.Outcome))
		responseModel := details.ResponseModel
		if responseModel != request.model.Name {
			responseModel = policy.RedactModel(responseModel)
		}
		span = r.appendModelCall(span.AppendName(trace.SpanKindClient, semconv.Chat, request.model.Name), request, &record, httpStatus).
			AppendString(semconv.ResponseModel, responseModel).
			AppendString(semconv.ResponseID, policy.RedactID(details.ResponseID)).
			AppendInt(semconv.RequestToolResults, int64(request.toolResults)).
			AppendOneString(semconv.FinishReasons, finishReason)
		if request.streamed || details.Streamed {
			span = span.AppendTrue(semconv.RequestStream)
		}
		if firstChunk > 0 {
			span = span.AppendFloat(semconv.TimeToFirstChunk, firstChunk.Seconds())
		}
		return span
	})
}

// getDefaultFinishReason is for a captured reply, whose schema requires a finish reason.
func getDefaultFinishReason(outcome event.Outcome) string {
	if outcome == event.OK {
		return semconv.FinishStop
	}
	return "error"
}

// appendModelCall adds the model, the status and the usage of a call.
func (r *Run) appendModelCall(span otlp.Span, call *spanDetail, record *event.UsageRecord, httpStatus int) otlp.Span {
	span = appendModel(span, record.Provider, record.Model)
	if httpStatus >= 100 && httpStatus <= 599 {
		span = span.AppendInt(semconv.HTTPStatus, int64(httpStatus))
	}
	if r.omitTokens(call, record) {
		return appendCost(span.AppendTrue(semconv.DuplicateUsage), record)
	}
	return appendOwnUsage(span, record)
}

// appendModel adds what backends need to show a span as a model call.
func appendModel(span otlp.Span, provider, model string) otlp.Span {
	return span.AppendString(semconv.Operation, semconv.Chat).AppendString(semconv.Provider, cmp.Or(provider, "unknown")).AppendString(semconv.RequestModel, model)
}
