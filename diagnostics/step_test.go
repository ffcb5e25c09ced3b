package diagnostics_test

import (
	"math"
	"testing"

	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"pgregory.net/rapid"

	"github.com/agentotel/agentotel/diagnostics"
	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/internal/propertytest"
)

func countSteps(steps []*diagnostics.Step) int {
	n := len(steps)
	for _, step := range steps {
		n += countSteps(step.Children)
	}
	return n
}

func TestEverySpanBecomesOneStep(t *testing.T) {
	propertytest.Check(t, func(t *rapid.T) {
		var run diagnostics.Run
		ids := rapid.StringMatching("[a-f]?")
		for range rapid.IntRange(0, 12).Draw(t, "spans") {
			run.Spans = append(run.Spans, newSpan(ids.Draw(t, "id"), ids.Draw(t, "parent"), "turn"))
		}
		assertEqual(t, "steps", countSteps(run.Steps()), len(run.Spans))
	})
}

func TestStepsSanitizeInvalidValues(t *testing.T) {
	s := newSpan("1", "", "chat a model", &commonpb.KeyValue{
		Key: "agent.cost.usd", Value: &commonpb.AnyValue{Value: &commonpb.AnyValue_DoubleValue{DoubleValue: math.NaN()}},
	})
	s.StartTimeUnixNano, s.EndTimeUnixNano = 9, 3
	s.Status = &tracepb.Status{Code: tracepb.Status_STATUS_CODE_ERROR}
	step := (&diagnostics.Run{Spans: []*tracepb.Span{s}}).Steps()[0]
	assertEqual(t, "step", *step, diagnostics.Step{Operation: "chat", Subject: "a model", Start: step.Start, Outcome: event.Error})
}
