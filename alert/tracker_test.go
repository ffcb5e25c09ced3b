package alert_test

import (
	"math"
	"strings"
	"testing"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/agentotel/agentotel/alert"
	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/internal/propertytest"
	"github.com/agentotel/agentotel/metrics"
)

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestRuleDefaults(t *testing.T) {
	expected := alert.Rule{On: alert.Final, MinSamples: 20, Threshold: 0.2, Recover: 0.15}
	if actual := must(alert.Rule{}.Resolve(metrics.WindowConfig{})); actual != expected {
		t.Errorf("actual %+v, expected %+v", actual, expected)
	}
	if actual := must(alert.Rule{}.Resolve(metrics.WindowConfig{Capacity: 5})); actual.MinSamples != 5 {
		t.Errorf("a window of 5 needs %d runs", actual.MinSamples)
	}
}

func TestRuleRejectsInvalidConfig(t *testing.T) {
	for _, test := range []struct {
		rule     alert.Rule
		expected string
	}{
		{alert.Rule{On: "other"}, "final or strict"},
		{alert.Rule{MinSamples: -1}, ">= 1"},
		{alert.Rule{MinSamples: 101}, "capacity of 100"},
		{alert.Rule{Threshold: 20}, "alert threshold"},
		{alert.Rule{Threshold: -0.1}, "alert threshold"},
		{alert.Rule{Threshold: math.NaN()}, "alert threshold"},
		{alert.Rule{Threshold: math.Inf(1)}, "alert threshold"},
		{alert.Rule{Recover: 0.21}, "recovery threshold"},
		{alert.Rule{Recover: -1}, "recovery threshold"},
		{alert.Rule{Recover: math.NaN()}, "recovery threshold"},
	} {
		if _, err := test.rule.Resolve(metrics.WindowConfig{}); err == nil || !strings.Contains(err.Error(), test.expected) {
			t.Errorf("%+v: error %v, expected one with %q", test.rule, err, test.expected)
		}
	}
}

func TestTrackerAgreesWithIntegerModel(t *testing.T) {
	propertytest.Check(t, func(t *rapid.T) {
		// The threshold is the fraction numerator/denominator, so the model needs no floats.
		denominator := rapid.IntRange(1, 10).Draw(t, "denominator")
		numerator := rapid.IntRange(1, denominator).Draw(t, "numerator")
		config := must(alert.Config{
			Window: metrics.WindowConfig{Capacity: 4 * denominator},
			Rule:   alert.Rule{On: alert.Strict, MinSamples: 3, Threshold: float64(numerator) / float64(denominator)},
		}.Resolve())
		window, tracker, fired := must(metrics.NewWindow(config.Window)), alert.Tracker{}, false
		for _, toolErrors := range rapid.SliceOfN(rapid.IntRange(0, 1), 100, 100).Draw(t, "tool errors") {
			notice, changed := tracker.AddRun(&config, window, &event.RunSummary{ToolErrors: toolErrors})
			counts, wasFired := window.Counts(), fired
			switch {
			case counts.Samples < 3:
			case fired:
				fired = 4*counts.StrictErrors*denominator >= 3*numerator*counts.Samples
			default:
				fired = counts.StrictErrors*denominator >= numerator*counts.Samples
			}
			if (notice.State == alert.Firing) != fired || changed != (fired != wasFired) {
				t.Fatalf("%+v: state %q, changed %v; expected fired %v after %v", counts, notice.State, changed, fired, wasFired)
			}
		}
	})
}
