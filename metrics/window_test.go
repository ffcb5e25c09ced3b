package metrics_test

import (
	"encoding/json"
	"math"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/agentotel/agentotel/alert"
	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/internal/propertytest"
	"github.com/agentotel/agentotel/metrics"
)

func newTestWindow(t rapid.TB, config metrics.WindowConfig) *metrics.Window {
	t.Helper()
	window, err := metrics.NewWindow(config)
	if err != nil {
		t.Fatal(err)
	}
	return window
}

func TestWindowVectors(t *testing.T) {
	type answer struct {
		Samples, Errors, Cancelled   int
		Evicted                      int64
		ErrorRate, CancelRate, P95Ms *float64
		Alert                        bool
	}
	var vectors []struct {
		Capacity, MinSamples int
		Threshold            float64
		Runs                 [][2]any
		Want                 answer
	}
	data, err := os.ReadFile("testdata/window.json")
	if err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(data, &vectors); err != nil || len(vectors) == 0 {
		t.Fatalf("%d vectors, error %v", len(vectors), err)
	}
	for i, vector := range vectors {
		window := newTestWindow(t, metrics.WindowConfig{Capacity: vector.Capacity})
		for _, pair := range vector.Runs {
			run := event.RunSummary{Duration: time.Duration(pair[1].(float64)) * time.Millisecond}
			if err := run.Outcome.UnmarshalText([]byte(pair[0].(string))); err != nil {
				t.Fatal(err)
			}
			window.Add(run)
		}
		s := window.Stats()
		// The vectors evaluate the last window alone, by a rule without defaults.
		status := new(alert.Tracker).GetStatus(alert.Rule{MinSamples: vector.MinSamples, Threshold: vector.Threshold}, s.WindowCounts)
		actual := answer{s.Samples, s.Errors, s.Cancelled, s.Evicted, s.ErrorRate, s.CancelRate, s.P95Ms, status.State == alert.Firing}
		if diff := cmp.Diff(vector.Want, actual); diff != "" {
			t.Errorf("vector %d (-expected +actual):\n%s", i, diff)
		}
	}
}

func TestWindowSeparatesFinalAndStrictErrors(t *testing.T) {
	window := newTestWindow(t, metrics.WindowConfig{})
	var tools event.ToolCounts
	tools[event.CategoryShell][event.Error] = 1
	for outcome := range event.Outcome(event.NumOutcomes) {
		window.Add(event.RunSummary{Outcome: outcome, Duration: time.Duration(outcome+1) * time.Second})
		window.Add(event.RunSummary{Outcome: outcome, ToolErrors: 1, Tools: tools, Duration: 1500 * time.Microsecond,
			Usage: event.Usage{Input: 10, Output: 2, CostUSD: 0.25}})
	}
	window.Add(event.RunSummary{Outcome: event.Error, Nested: true})

	expected := metrics.WindowStats{
		Capacity: 100,
		Samples:  8, Errors: 2, StrictErrors: 3, Cancelled: 2, Incomplete: 2,
		ErrorRate: new(0.25), StrictErrorRate: new(0.375), CancelRate: new(0.25),
		P50Ms: new(1.5), P95Ms: new(4000.0),
		Usage: event.Usage{Input: 40, Output: 8, CostUSD: 1},
	}
	expected.Tools[event.CategoryShell][event.Error] = 4
	expected.ErrorTypes[event.FailureOther] = 2
	if diff := cmp.Diff(expected, window.Stats()); diff != "" {
		t.Errorf("(-expected +actual):\n%s", diff)
	}
}

func TestEmptyWindowHasNoRates(t *testing.T) {
	actual, err := json.Marshal(newTestWindow(t, metrics.WindowConfig{}).Stats())
	const expected = `{"capacity":100,"samples":0,"errors":0,"strict_errors":0,"cancelled":0,"incomplete":0,"evicted":0,` +
		`"error_rate":null,"strict_error_rate":null,"cancel_rate":null,"p50_ms":null,"p95_ms":null,"tools":{},"usage":{`
	if err != nil || !strings.HasPrefix(string(actual), expected) {
		t.Errorf("actual %s, %v", actual, err)
	}
}

func TestWindowAgesRunsThatArriveOutOfOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		window := newTestWindow(t, metrics.WindowConfig{MaxAge: time.Hour})
		now := time.Now()
		window.Add(event.RunSummary{Start: now.Add(-2 * time.Hour), Duration: 2 * time.Hour})
		window.Add(event.RunSummary{Start: now.Add(-50 * time.Minute), Outcome: event.Error})
		window.Add(event.RunSummary{Start: now.AddDate(1, 0, 0)})
		window.Add(event.RunSummary{})
		for _, step := range []struct {
			sleep    time.Duration
			expected metrics.WindowCounts
		}{
			{10 * time.Minute, metrics.WindowCounts{Samples: 4, Errors: 1, StrictErrors: 1, ErrorTypes: [event.NumFailures]int{event.FailureOther: 1}}},
			{time.Millisecond, metrics.WindowCounts{Samples: 3, Evicted: 1}},
			{50 * time.Minute, metrics.WindowCounts{Evicted: 4}},
		} {
			time.Sleep(step.sleep)
			if actual := window.Stats().WindowCounts; actual != step.expected {
				t.Errorf("after %v: actual %+v, expected %+v", time.Since(now), actual, step.expected)
			}
		}
	})
}

func TestWindowSanitizesInvalidValues(t *testing.T) {
	window := newTestWindow(t, metrics.WindowConfig{})
	for _, cost := range []float64{math.NaN(), math.Inf(1), math.MaxFloat64, -1, 2} {
		window.Add(event.RunSummary{Duration: -time.Second, Usage: event.Usage{CostUSD: cost}})
	}
	if stats := window.Stats(); stats.Usage.CostUSD != 2 || *stats.P50Ms != 0 || stats.Samples != 5 {
		t.Errorf("actual %+v", stats)
	}
}

func TestWindowRejectsInvalidConfig(t *testing.T) {
	for config, expected := range map[metrics.WindowConfig]string{
		{Capacity: -1}:          "capacity",
		{Capacity: math.MaxInt}: "capacity",
		{MaxAge: -time.Second}:  "age",
		{MaxAge: 60}:            "age",
	} {
		if _, err := metrics.NewWindow(config); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%+v: error %v, expected one about the %s", config, err, expected)
		}
	}
}

func TestWindowIsSafeForConcurrentUse(t *testing.T) {
	window := newTestWindow(t, metrics.WindowConfig{Capacity: 7, MaxAge: time.Hour})
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			for range 200 {
				window.Add(event.RunSummary{Outcome: event.Error})
				if stats := window.Stats(); stats.Errors != stats.Samples {
					t.Errorf("torn stats: %+v", stats)
				}
			}
		})
	}
	group.Wait()
	if actual := window.Counts(); actual.Samples != 7 || actual.Evicted != 1593 {
		t.Errorf("actual %+v", actual)
	}
}

func TestFullWindowAddsWithoutAllocating(t *testing.T) {
	window := newTestWindow(t, metrics.WindowConfig{Capacity: 1})
	if allocations := testing.AllocsPerRun(100, func() { window.Add(event.RunSummary{}) }); allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func TestWindowAgreesWithAListOfAllRuns(t *testing.T) {
	propertytest.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			config := metrics.WindowConfig{
				Capacity: rapid.IntRange(1, 30).Draw(t, "capacity"),
				MaxAge:   time.Duration(rapid.IntRange(0, 40).Draw(t, "age")) * time.Second,
			}
			window := newTestWindow(t, config)
			var all []event.RunSummary
			for range rapid.IntRange(0, 80).Draw(t, "runs") {
				run := event.RunSummary{
					Outcome:    event.Outcome(rapid.IntRange(0, event.NumOutcomes-1).Draw(t, "outcome")),
					ToolErrors: rapid.IntRange(0, 1).Draw(t, "tool errors"),
					Duration:   time.Duration(rapid.IntRange(0, 999).Draw(t, "ms")) * time.Millisecond,
				}
				run.Start = time.Now().Add(-run.Duration - time.Duration(rapid.IntRange(0, 20).Draw(t, "late"))*time.Second)
				window.Add(run)
				all = append(all, run)
				time.Sleep(time.Duration(rapid.IntRange(0, 3).Draw(t, "pause")) * time.Second)
				if rapid.Bool().Draw(t, "look") {
					checkWindow(t, window, config, all)
				}
			}

			restored := newTestWindow(t, config)
			runs, evicted := window.Snapshot()
			restored.AddEvicted(evicted)
			for _, run := range runs {
				restored.AddRun(run)
			}
			checkWindow(t, restored, config, all)
		})
	})
}

func checkWindow(t *rapid.T, window *metrics.Window, config metrics.WindowConfig, all []event.RunSummary) {
	var outcomes [event.NumOutcomes]int
	var pastToolErrors int
	var durations []float64
	for _, run := range all[max(len(all)-config.Capacity, 0):] {
		if config.MaxAge > 0 && time.Since(run.End()) > config.MaxAge {
			continue
		}
		outcomes[run.Outcome]++
		if run.Outcome == event.OK {
			pastToolErrors += run.ToolErrors
		}
		durations = append(durations, float64(run.Duration.Milliseconds()))
	}
	expected := metrics.WindowCounts{
		Samples: len(durations), Errors: outcomes[event.Error], StrictErrors: outcomes[event.Error] + pastToolErrors,
		Cancelled: outcomes[event.Cancelled], Incomplete: outcomes[event.Incomplete], Evicted: int64(len(all) - len(durations)),
	}
	expected.ErrorTypes[event.FailureOther] = expected.Errors
	counts, stats := window.Counts(), window.Stats()
	if counts != expected || stats.WindowCounts != expected {
		t.Fatalf("Counts %+v and Stats %+v, expected %+v", counts, stats.WindowCounts, expected)
	}
	slices.Sort(durations)
	for percent, actual := range map[int]*float64{50: stats.P50Ms, 95: stats.P95Ms} {
		var expected *float64
		for i := range durations {
			if 100*(i+1) >= percent*len(durations) {
				expected = &durations[i]
				break
			}
		}
		if diff := cmp.Diff(expected, actual); diff != "" {
			t.Fatalf("p%d (-expected +actual):\n%s", percent, diff)
		}
	}
}
