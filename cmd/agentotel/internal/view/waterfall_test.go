package view_test

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/mattn/go-runewidth"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"pgregory.net/rapid"

	"github.com/agentotel/agentotel/cmd/agentotel/internal/view"
	"github.com/agentotel/agentotel/diagnostics"
	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/internal/propertytest"
	"github.com/agentotel/agentotel/internal/semconv"
)

func TestWaterfall(t *testing.T) {
	assertGolden(t, "eventful-80.txt", drawWaterfall(newEventfulRun(), view.Options{Width: 80}))
	assertGolden(t, "eventful-40.txt", drawWaterfall(newEventfulRun(), view.Options{Width: 40}))
	assertGolden(t, "long.txt", drawWaterfall(newLongRun(), view.Options{}))
}

func TestAllUnfolds(t *testing.T) {
	text := drawWaterfall(newLongRun(), view.Options{All: true})
	if turns := strings.Count(text, "─ turn "); turns != 200 || strings.Contains(text, "Folded") {
		t.Errorf("%d turns are shown in:\n%s", turns, text)
	}
}

func TestManyCallsInOneTurnFold(t *testing.T) {
	var tr trace
	parent := tr.addSpan(tr.addRoot(100), "turn", 0, 100, newTurnAttributes(1, 1))
	for i := range 100 {
		tr.addSpan(parent, "execute_tool read", i, i+1)
	}
	assertContains(t, drawWaterfall(&tr.Run, view.Options{}), "+ 98 tool calls", "None was seen to go back to the model.")
}

func TestColorChangesNothingElse(t *testing.T) {
	colored := drawWaterfall(newEventfulRun(), view.Options{Color: true})
	assertContains(t, colored, "\x1b[31merror: tool_error\x1b[0m")
	if stripped := regexp.MustCompile("\x1b\\[[0-9]+m").ReplaceAllString(colored, ""); stripped != drawWaterfall(newEventfulRun(), view.Options{}) {
		t.Errorf("without its colour it reads:\n%s", stripped)
	}
}

func TestWaterfallNotesMissingData(t *testing.T) {
	var tr trace
	incomplete := attributes{semconv.Outcome: "incomplete", semconv.TimeEstimated: true}
	root := tr.addRoot(300, incomplete, attributes{semconv.Boundary: "none"})
	tr.addSpan(root, "chat small-1", 0, 100, newUsageAttributes(10, 1, 1))
	tr.addSpan(tr.addSpan(root, "turn", 100, 300, newTurnAttributes(1, 1), incomplete), "execute_tool bash", 100, 300, incomplete)
	tr.Snapshot = &diagnostics.Snapshot{PendingTools: []diagnostics.PendingTool{{CallID: "call_2", Name: "bash"}}}
	assertContains(t, drawWaterfall(&tr.Run, view.Options{}), "incomplete · ~300ms", "~200ms incomplete", "No request followed the last tool call.",
		"Boundary: none, so the agent may still be running.", "No end was seen for bash (call_2).", "marked ~ are estimates")

	tr.Summary = &event.RunSummary{Turns: 9000, SpansOmitted: 7, SpansDropped: 1}
	assertContains(t, drawWaterfall(&tr.Run, view.Options{}), "9,000 turns", "At least 1 went back", "7 spans left out", "1 span did not fit")

	assertContains(t, drawWaterfall(&diagnostics.Run{}, view.Options{}), "incomplete", "Boundary: none")
}

func TestRetriedToolResultsCountOnce(t *testing.T) {
	var tr trace
	root := tr.addRoot(3)
	for i := range 3 {
		tr.addSpan(root, "chat m", i, i+1, newFailureAttributes("timeout"), newUsageAttributes(0, 0, 2))
	}
	assertContains(t, drawWaterfall(&tr.Run, view.Options{}), "Tool results: 2 went out in a request that got no full answer. Boundary")
	tr.addSpan(root, "chat m", 3, 4, newUsageAttributes(1, 1, 2))
	assertContains(t, drawWaterfall(&tr.Run, view.Options{}), "Tool results: 2 went back to the model, in 1 answered request. Boundary")
}

func TestAnOverflowRecoveryIsNoRetry(t *testing.T) {
	var tr trace
	root := tr.addRoot(2)
	tr.addSpan(root, "turn", 0, 1, newTurnAttributes(1, 1), newFailureAttributes("context_overflow"))
	tr.addSpan(root, "turn", 1, 2, newTurnAttributes(2, 2))
	assertContains(t, drawWaterfall(&tr.Run, view.Options{}), "1.0ms attempt 2")
}

func TestSubAgentTurnsAreNotCounted(t *testing.T) {
	var tr trace
	root := tr.addRoot(100)
	tr.addSpan(root, "chat parent", 0, 10, newUsageAttributes(10, 1, 0))
	child := tr.addSpan(tr.addSpan(root, "execute_tool subagent", 10, 100), "invoke_agent helper", 20, 90)
	tr.addSpan(child, "chat child", 20, 90, newUsageAttributes(500, 50, 0))
	assertContains(t, drawWaterfall(&tr.Run, view.Options{}), "1 request ·", "10 tokens in", "invoke_agent helper", "chat child")
}

func drawList(runs []*diagnostics.Run, options view.Options) string {
	var text strings.Builder
	requireNoError(view.WriteList(&text, runs, options))
	return text.String()
}

func TestList(t *testing.T) {
	var runs []*diagnostics.Run
	for i, id := range []string{"4bf92f3577b34da6a3ce929d0e0e4736", "ci/build-1041", "4bf92f3577000000a3ce929d0e0e4736", "again", "again"} {
		summary := &event.RunSummary{
			ID: id, TraceID: strings.Repeat(fmt.Sprint(i), 32), Start: origin.Add(time.Duration(-i) * time.Hour),
			Duration: time.Duration(i*i*i+1) * 1500 * time.Millisecond, Outcome: event.Outcome(i % 4), Nested: i == 1,
			Turns: 3 * i, ToolErrors: i / 2, Usage: event.Usage{Input: int64(i) * 40_000, Output: 50, CostUSD: 0.12 * float64(i)},
		}
		summary.Tools[event.CategoryShell][event.OK] = 2 * i
		runs = append(runs, &diagnostics.Run{Service: "pi", Summary: summary})
	}
	assertGolden(t, "list.txt", drawList(runs, view.Options{Width: 120})+"\n"+drawList(runs, view.Options{Width: 80})+"\n"+drawList(runs, view.Options{Width: 40}))
	assertContains(t, drawList(nil, view.Options{}), "No runs")
}

// assertValidLayout fails if text has a line wider than width, or anything that a terminal would act on.
func assertValidLayout(t rapid.TB, text string, width int) {
	t.Helper()
	ruler := runewidth.Condition{StrictEmojiNeutral: true}
	for line := range strings.SplitSeq(text, "\n") {
		if !utf8.ValidString(line) || strings.ContainsFunc(line, func(r rune) bool { return !unicode.IsPrint(r) }) {
			t.Fatalf("not printable: %q", line)
		}
		if ruler.StringWidth(line) > width {
			t.Fatalf("wider than %d: %q", width, line)
		}
	}
}

func TestAnyTextStaysTextAndFits(t *testing.T) {
	propertytest.Check(t, func(t *rapid.T) {
		text := strings.Repeat(rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{unsafeText, "日本語", "हिन्दी", "\u0903", "a, b · ", "x"})).Draw(t, "text"),
			rapid.IntRange(1, 50).Draw(t, "repeats"))
		options := view.Options{Width: rapid.IntRange(40, 200).Draw(t, "width")}
		run := newRunWithText(text)
		assertValidLayout(t, drawWaterfall(run, options), options.Width)
		assertValidLayout(t, drawList([]*diagnostics.Run{run, run}, options), options.Width)
	})
}

func TestAnyTreeFitsAndKeepsItsFailures(t *testing.T) {
	propertytest.Check(t, func(t *rapid.T) {
		var tr trace
		spans, failures := []*tracepb.Span{nil}, 0
		for range rapid.IntRange(0, 60).Draw(t, "spans") {
			parent := spans[rapid.SampledFrom([]int{0, len(spans) / 2, len(spans) - 1}).Draw(t, "parent")]
			name := rapid.SampledFrom([]string{"invoke_agent pi", "turn", "chat m", "execute_tool t", "compaction", ""}).Draw(t, "name")
			span := tr.addSpan(parent, name, 0, 0, newUsageAttributes(rapid.IntMin(0).Draw(t, "in"), 1, rapid.IntMin(0).Draw(t, "results")))
			span.StartTimeUnixNano, span.EndTimeUnixNano = rapid.Uint64().Draw(t, "start"), rapid.Uint64().Draw(t, "end")
			if rapid.IntRange(0, 9).Draw(t, "fate") == 9 {
				tr.addSpan(span, "chat m", 0, 0, newFailureAttributes("oops"))
				failures++
			}
			spans = append(spans, span)
		}
		width := rapid.IntRange(40, 200).Draw(t, "width")
		text := drawWaterfall(&tr.Run, view.Options{Width: width})
		assertValidLayout(t, text, width)
		for _, drawn := range []string{text, drawPage(&tr.Run)} {
			if shown := strings.Count(drawn, "error: oops"); shown != failures {
				t.Fatalf("%d of %d failures are in:\n%s", shown, failures, drawn)
			}
		}
	})
}

func TestAFailedWriteIsReturned(t *testing.T) {
	reader, closed := io.Pipe()
	requireNoError(reader.Close())
	for _, err := range []error{
		view.WriteWaterfall(closed, newEventfulRun(), view.Options{}), view.WriteList(closed, nil, view.Options{}), view.WriteHTML(closed, newEventfulRun()),
	} {
		if !errors.Is(err, io.ErrClosedPipe) {
			t.Errorf("actual %v", err)
		}
	}
}
