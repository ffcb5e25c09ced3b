package view_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"

	"github.com/agentotel/agentotel/cmd/agentotel/internal/view"
	"github.com/agentotel/agentotel/diagnostics"
	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/internal/semconv"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func TestMain(m *testing.M) {
	time.Local = time.UTC
	m.Run()
}

func assertGolden(t *testing.T, name, actual string) {
	t.Helper()
	path := filepath.Join("testdata", name)
	if *update {
		requireNoError(os.WriteFile(path, []byte(actual), 0o644))
	}
	expected, err := os.ReadFile(path)
	requireNoError(err)
	if diff := cmp.Diff(string(expected), actual); diff != "" {
		t.Errorf("%s (-expected +actual):\n%s", name, diff)
	}
}

func requireNoError(err error) {
	if err != nil {
		panic(err)
	}
}

func assertContains(t *testing.T, text string, parts ...string) {
	t.Helper()
	flowed := strings.Join(strings.Fields(text), " ")
	for _, part := range parts {
		if !strings.Contains(flowed, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

func drawWaterfall(run *diagnostics.Run, options view.Options) string {
	var text strings.Builder
	requireNoError(view.WriteWaterfall(&text, run, options))
	return text.String()
}

func drawPage(run *diagnostics.Run) string {
	var text strings.Builder
	requireNoError(view.WriteHTML(&text, run))
	return text.String()
}

var origin = time.Date(2026, 3, 4, 5, 6, 7, 0, time.UTC)

type attributes = map[string]any

// trace builds a run's spans, children before parents as the adapter gives them.
type trace struct{ diagnostics.Run }

func (tr *trace) addSpan(parent *tracepb.Span, name string, fromMs, toMs int, all ...attributes) *tracepb.Span {
	at := func(ms int) uint64 { return uint64(origin.Add(time.Duration(ms) * time.Millisecond).UnixNano()) }
	span := &tracepb.Span{
		TraceId: []byte("0123456789abcdef"), SpanId: fmt.Appendf(nil, "%08d", len(tr.Spans)), ParentSpanId: parent.GetSpanId(),
		Name: name, StartTimeUnixNano: at(fromMs), EndTimeUnixNano: at(toMs),
	}
	for _, some := range all {
		for key, value := range some {
			v := &commonpb.AnyValue{}
			switch value := value.(type) {
			case string:
				v.Value = &commonpb.AnyValue_StringValue{StringValue: value}
			case int:
				v.Value = &commonpb.AnyValue_IntValue{IntValue: int64(value)}
			case float64:
				v.Value = &commonpb.AnyValue_DoubleValue{DoubleValue: value}
			case bool:
				v.Value = &commonpb.AnyValue_BoolValue{BoolValue: value}
			}
			span.Attributes = append(span.Attributes, &commonpb.KeyValue{Key: key, Value: v})
		}
	}
	tr.Spans = append([]*tracepb.Span{span}, tr.Spans...)
	return span
}

func (tr *trace) addRoot(toMs int, more ...attributes) *tracepb.Span {
	caller := &tracepb.Span{SpanId: []byte("outsider")}
	return tr.addSpan(caller, "invoke_agent pi", 0, toMs, append([]attributes{{semconv.RunID: "run-1", semconv.Boundary: "session-settled"}}, more...)...)
}

func newTurnAttributes(index, attempt int) attributes {
	return attributes{semconv.TurnIndex: index, semconv.Attempt: attempt}
}

func newFailureAttributes(class string) attributes {
	return attributes{semconv.Outcome: "error", semconv.ErrorType: class}
}

func newUsageAttributes(in, out, results int) attributes {
	return attributes{
		semconv.InputTokens: in, semconv.OutputTokens: out, semconv.RequestToolResults: results,
		semconv.Cost: float64(3*in+15*out) / 1e6,
	}
}

// eventfulRun has a failed tool, nested calls, a retry and a compaction.
func newEventfulRun() *diagnostics.Run {
	var tr trace
	root := tr.addRoot(9000, attributes{semconv.RunRetries: 1})
	first := tr.addSpan(root, "turn", 0, 3000, newTurnAttributes(1, 1))
	tr.addSpan(first, "chat small-1", 0, 1400, newUsageAttributes(1200, 85, 0), attributes{semconv.CacheReadTokens: 800})
	tr.addSpan(first, "execute_tool read", 1400, 1403, newFailureAttributes("tool_error"))
	tr.addSpan(tr.addSpan(first, "execute_tool codemode", 1401, 3000), "execute_tool bash", 1600, 2900)
	second := tr.addSpan(root, "turn", 3000, 3400, newTurnAttributes(2, 1), newFailureAttributes("rate_limit"))
	tr.addSpan(second, "chat small-1", 3000, 3400, newFailureAttributes("rate_limit"), attributes{semconv.RequestToolResults: 2})
	tr.addSpan(root, "compaction", 4400, 6000, newUsageAttributes(1500, 300, 0), attributes{semconv.CompactionReason: "threshold"})
	tr.addSpan(tr.addSpan(root, "turn", 6000, 9000, newTurnAttributes(3, 2)), "chat small-1", 6000, 9000, newUsageAttributes(640, 210, 2))
	return &tr.Run
}

// longRun has 200 turns, of which the 50th fails a tool and the 120th is slow.
func newLongRun() *diagnostics.Run {
	var tr trace
	root := tr.addRoot(209_000)
	for i, at := 1, 0; i <= 200; i++ {
		length, outcome := 1000, attributes{}
		switch i {
		case 50:
			outcome = newFailureAttributes("tool_error")
		case 120:
			length = 10_000
		}
		parent := tr.addSpan(root, "turn", at, at+length, newTurnAttributes(i, 1))
		tr.addSpan(parent, "chat small-1", at, at+700, newUsageAttributes(100*i, 10, min(i-1, 1)))
		if i < 200 {
			tr.addSpan(parent, "execute_tool bash", at+700, at+length, outcome)
		}
		at += length
	}
	return &tr.Run
}

// runWithText puts text in every string that a view shows.
func newRunWithText(text string) *diagnostics.Run {
	var tr trace
	parent := tr.addSpan(tr.addRoot(100, attributes{semconv.RunID: text}), "turn", 0, 100, newTurnAttributes(1, 1))
	tr.addSpan(parent, "chat "+text, 0, 50, newFailureAttributes(text), newUsageAttributes(5, 5, 1))
	tr.addSpan(parent, "execute_tool "+text, 50, 100, attributes{semconv.ToolCallID: text})
	tr.addSpan(parent, "compaction", 60, 70, attributes{semconv.CompactionReason: text})
	tr.addSpan(parent, text, 70, 80)
	tr.Service = text
	tr.Summary = &event.RunSummary{ID: text, TraceID: text, SessionID: text, Start: origin}
	tr.Snapshot = &diagnostics.Snapshot{
		PendingTools: []diagnostics.PendingTool{{CallID: text, Name: text}},
		Events:       []diagnostics.EventSummary{{Type: event.ToolStart, ToolCallID: text, ToolName: text}},
	}
	return &tr.Run
}

const unsafeText = "\"'><img src=x onerror=alert(1)></title></style><script>alert(1)</script>&amp;\x1b[2J\x1b]0;x\a\u009b\u202e\u2066\r\n\xff%s"
