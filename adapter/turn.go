package adapter

import (
	"cmp"

	"go.opentelemetry.io/otel/trace"

	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/internal/otlp"
	"github.com/agentotel/agentotel/internal/semconv"
)

// Turn is one model request and the tool calls that it asks for.
type Turn struct{ handle }

// StartTurn starts the run's next turn.
func (r *Run) StartTurn() (turn Turn) {
	r.update(func() {
		now := r.clock.now()
		r.endAutomaticTurn(now)
		turn = Turn{r.getSpanHandle(r.startTurn(now))}
	})
	return turn
}

// End ends the turn. Its outcome is that of its request.
func (t Turn) End() {
	t.update(func(i int) {
		if turn := t.run.spans.open[i].detail; turn.end == 0 {
			t.run.emitEndedTurns()
			turn.end = t.run.clock.now()
		}
	})
}

func (r *Run) startTurn(at int64) int {
	r.emitEndedTurns()
	r.summary.Turns++
	turn := r.spans.newDetail()
	turn.index, turn.attempt = r.summary.Turns, r.attempt
	return r.startSpan(&openSpan{kind: turnSpan, parent: r.getDefaultParentID(), start: at, detail: turn})
}

// getCurrentTurn returns the turn in progress, or nil. The pointer is valid until the table changes.
func (r *Run) getCurrentTurn() *openSpan {
	if i := r.spans.lastIndexByKind(turnSpan); i >= 0 && r.spans.open[i].detail.end == 0 {
		return &r.spans.open[i]
	}
	return nil
}

// getCurrentParentID returns the id of the turn in progress, or else the default parent.
func (r *Run) getCurrentParentID() trace.SpanID {
	if turn := r.getCurrentTurn(); turn != nil {
		return turn.id
	}
	return r.getDefaultParentID()
}

func (r *Run) endAutomaticTurn(at int64) {
	if turn := r.getCurrentTurn(); turn != nil && turn.detail.automatic {
		turn.detail.end = at
		if !turn.detail.hasResponse {
			turn.detail.result.Outcome = event.Incomplete
		}
	}
}

func (r *Run) emitEndedTurns() {
	for i := len(r.spans.open) - 1; i >= 0; i-- {
		if span := &r.spans.open[i]; span.kind == turnSpan && span.detail.end != 0 {
			r.emitTurn(i, span.detail.end)
		}
	}
}

func (r *Run) emitTurn(i int, at int64) {
	turn := r.spans.open[i].detail
	if turn.end == 0 && turn.result.Outcome == event.OK {
		turn.result.Outcome = event.Incomplete
	}
	r.measureSpan(i, cmp.Or(turn.end, at), &turn.result)
	r.emitSpan(i, &turn.result, func(span otlp.Span) otlp.Span {
		return span.AppendName(trace.SpanKindInternal, semconv.Turn, "").
			AppendInt(semconv.TurnIndex, int64(turn.index)).
			AppendInt(semconv.Attempt, int64(turn.attempt))
	})
}
