package diagnostics_test

import (
	"encoding/json"
	"errors"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"unsafe"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/agentotel/agentotel/diagnostics"
	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/internal/propertytest"
	"github.com/agentotel/agentotel/redact"
)

func newRecorder(t rapid.TB, config diagnostics.RecorderConfig, events ...event.Event) *diagnostics.Recorder {
	t.Helper()
	recorder, err := diagnostics.NewRecorder(config)
	if err != nil {
		t.Fatal(err)
	}
	recordEvents(t, recorder, events...)
	return recorder
}

func recordEvents(t rapid.TB, recorder *diagnostics.Recorder, events ...event.Event) {
	t.Helper()
	for _, e := range events {
		if err := recorder.Record(&e); err != nil {
			t.Fatal(err)
		}
	}
}

func assertEqual[T any](t rapid.TB, what string, actual, expected T) {
	t.Helper()
	if diff := cmp.Diff(expected, actual); diff != "" {
		t.Errorf("%s (-expected +actual):\n%s", what, diff)
	}
}

func newToolEvent(eventType event.Type, id, name string) event.Event {
	return event.Event{Type: eventType, Tool: event.Tool{CallID: id, Name: name}}
}

func newToolStart(id, name string) event.Event { return newToolEvent(event.ToolStart, id, name) }
func newToolEnd(id, name string) event.Event   { return newToolEvent(event.ToolEnd, id, name) }

func newToolFailure(id, name string) event.Event {
	e := newToolEnd(id, name)
	e.Failure = event.FailureTool
	return e
}

func TestRecorderCountsEvictedFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		recorder := newRecorder(t, diagnostics.RecorderConfig{Limit: 2},
			event.Event{Type: event.AgentStart}, event.Event{Type: event.TurnStart}, newToolStart("a", "read"), newToolFailure("a", "read"))
		time.Sleep(time.Second)
		recordEvents(t, recorder, newToolStart("b", "bash"), event.Event{Type: event.RetryStart}, event.Event{Type: event.AgentEnd})

		assertEqual(t, "snapshot", recorder.Snapshot(), diagnostics.Snapshot{
			Limit:         2,
			Counts:        map[event.Type]int64{event.AgentStart: 1, event.TurnStart: 1, event.ToolStart: 2, event.ToolEnd: 1, event.AgentEnd: 1},
			ToolErrors:    1,
			Evicted:       4,
			PendingTools:  []diagnostics.PendingTool{{CallID: "b", Name: "bash"}},
			FinalBoundary: event.BoundaryLowLevelEnd,
			Events: []diagnostics.EventSummary{
				{Seq: 5, Elapsed: time.Second, Type: event.ToolStart, Turn: 1, ToolCallID: "b", ToolName: "bash"},
				{Seq: 6, Elapsed: time.Second, Type: event.AgentEnd, Turn: 1},
			},
		})
	})
}

func TestRecorderBoundary(t *testing.T) {
	recorder := newRecorder(t, diagnostics.RecorderConfig{})
	for _, step := range []struct {
		after    event.Type
		expected event.Boundary
	}{
		{event.AgentStart, event.BoundaryNone},
		{event.ToolEnd, event.BoundaryNone},
		{event.AgentEnd, event.BoundaryLowLevelEnd},
		{event.AgentStart, event.BoundaryNone},
		{event.AgentSettled, event.BoundarySessionSettled},
		{event.ApplicationEnd, event.BoundaryApplicationEnd},
	} {
		recordEvents(t, recorder, event.Event{Type: step.after})
		assertEqual(t, "after "+step.after.String(), recorder.Snapshot().FinalBoundary, step.expected)
	}
}

func TestRecorderElapsedTimeIsMonotonic(t *testing.T) {
	recorder := newRecorder(t, diagnostics.RecorderConfig{})
	for _, second := range []int64{100, 103, 101, 104} {
		recordEvents(t, recorder, event.Event{Type: event.MessageUpdate, Time: time.Unix(second, 0)})
	}
	var seconds []float64
	for _, e := range recorder.Snapshot().Events {
		seconds = append(seconds, e.Elapsed.Seconds())
	}
	assertEqual(t, "seconds", seconds, []float64{0, 3, 3, 4})
}

func TestRecorderPairsToolCalls(t *testing.T) {
	type pending = []diagnostics.PendingTool
	for name, test := range map[string]struct {
		events   []event.Event
		expected pending
	}{
		"reused id":           {[]event.Event{newToolStart("a", "read"), newToolEnd("a", "read"), newToolStart("a", "ls")}, pending{{"a", "ls"}}},
		"overlapping id":      {[]event.Event{newToolStart("a", "read"), newToolStart("a", "read"), newToolEnd("a", "read")}, pending{{"a", "read"}}},
		"by name":             {[]event.Event{newToolStart("a", "read"), newToolStart("a", "ls"), newToolEnd("a", "ls")}, pending{{"a", "read"}}},
		"name proven later":   {[]event.Event{newToolStart("a", "read"), newToolStart("a", "mine"), newToolEnd("a", "mine")}, pending{{"a", "read"}}},
		"else the oldest":     {[]event.Event{newToolStart("a", "read"), newToolStart("a", "ls"), newToolEnd("a", "bash")}, pending{{"a", "ls"}}},
		"empty id":            {[]event.Event{newToolStart("", "read"), newToolStart("", "read"), newToolEnd("", "read")}, pending{{"", "read"}}},
		"end without a start": {[]event.Event{newToolStart("a", "read"), newToolEnd("b", "read")}, pending{{"a", "read"}}},
	} {
		assertEqual(t, name, newRecorder(t, diagnostics.RecorderConfig{}, test.events...).Snapshot().PendingTools, test.expected)
	}
}

func TestRecorderCapsPendingTools(t *testing.T) {
	for _, strict := range []bool{false, true} {
		recorder := newRecorder(t, diagnostics.RecorderConfig{MaxPending: 2, Strict: strict}, newToolStart("a", "ls"), newToolStart("b", "ls"))
		err := recorder.Record(new(newToolStart("c", "ls")))
		if errors.Is(err, diagnostics.ErrTooManyPending) != strict || !strict && err != nil {
			t.Errorf("with Strict %v, Record returned %v", strict, err)
		}
		recordEvents(t, recorder, newToolFailure("c", "ls"), newToolEnd("a", "ls"), newToolStart("d", "ls"))
		snapshot := recorder.Snapshot()
		assertEqual(t, "pending", snapshot.PendingTools, []diagnostics.PendingTool{{"b", "ls"}, {"d", "ls"}})
		assertEqual(t, "overflow, starts and errors", []int64{snapshot.PendingOverflow, snapshot.Counts[event.ToolStart], snapshot.ToolErrors}, []int64{1, 4, 1})
	}
}

func TestRecorderKeepsOnlyProvenToolNames(t *testing.T) {
	timed := newToolFailure("4", "timed")
	timed.HasDuration = true
	policy := redact.New(redact.Config{Tools: map[string]event.Category{"configured": event.CategoryRead}})
	recorder := newRecorder(t, diagnostics.RecorderConfig{Policy: policy},
		event.Event{Type: event.MessageEnd, DeclaredTools: []string{"declared"}},
		newToolStart("1", "declared"), newToolFailure("2", "invented"), newToolStart("3", "succeeds"), newToolEnd("3", "succeeds"), timed, newToolStart("5", "configured"))
	var actual []string
	for _, e := range recorder.Snapshot().Events[1:] {
		actual = append(actual, e.ToolName)
	}
	assertEqual(t, "names", actual, []string{"declared", "_OTHER", "_OTHER", "succeeds", "timed", "configured"})
}

func TestRecorderHoldsNoText(t *testing.T) {
	e := newToolStart("CANARY id with spaces", "CANARY_name")
	e.Tool.ParentCallID, e.RunID, e.Request.Model = "CANARY", "CANARY", "CANARY"
	e.Content = []event.Content{{Kind: event.ToolArguments, Text: "CANARY"}}
	data, err := json.Marshal(newRecorder(t, diagnostics.RecorderConfig{}, e).Snapshot())
	if err != nil || strings.Contains(string(data), "CANARY") || !strings.Contains(string(data), `"tool_call_id":"h_`) {
		t.Errorf("snapshot is %s, error %v", data, err)
	}
}

func TestRecorderSharesNoMemory(t *testing.T) {
	line := []byte("call_1")
	recorder := newRecorder(t, diagnostics.RecorderConfig{}, newToolStart(unsafe.String(&line[0], len(line)), "read"))
	copy(line, "reused")
	first := recorder.Snapshot()
	first.Events[0].ToolName, first.PendingTools[0].Name, first.Counts[event.ToolStart] = "changed", "changed", 9

	second := recorder.Snapshot()
	assertEqual(t, "events", second.Events, []diagnostics.EventSummary{{Seq: 1, Type: event.ToolStart, ToolCallID: "call_1", ToolName: "read"}})
	assertEqual(t, "pending", second.PendingTools, []diagnostics.PendingTool{{"call_1", "read"}})
	assertEqual(t, "starts", second.Counts[event.ToolStart], 1)

	recorder.Reset()
	assertEqual(t, "after Reset", recorder.Snapshot(), newRecorder(t, diagnostics.RecorderConfig{}).Snapshot())
	assertEqual(t, "earlier snapshot after Reset", second.Events[0].Seq, 1)
}

func TestRecorderRefusesNegativeLimits(t *testing.T) {
	for _, config := range []diagnostics.RecorderConfig{{Limit: -1}, {MaxPending: -1}} {
		if _, err := diagnostics.NewRecorder(config); err == nil {
			t.Errorf("%+v was accepted", config)
		}
	}
}

func TestRecorderConcurrentSafe(t *testing.T) {
	recorder := newRecorder(t, diagnostics.RecorderConfig{})
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			for range 200 {
				_ = recorder.Record(new(newToolStart("a", "read")))
				recorder.Snapshot()
				_ = recorder.Record(new(newToolFailure("a", "read")))
			}
		})
	}
	group.Wait()
	snapshot := recorder.Snapshot()
	assertEqual(t, "errors, evicted and pending", []int64{snapshot.ToolErrors, snapshot.Evicted, int64(len(snapshot.PendingTools))}, []int64{800, 1400, 0})
}

func TestRecordingAnUpdateAllocatesNothing(t *testing.T) {
	recorder := newRecorder(t, diagnostics.RecorderConfig{Limit: 1})
	update := &event.Event{Type: event.MessageUpdate}
	assertEqual(t, "allocations", testing.AllocsPerRun(100, func() { _ = recorder.Record(update) }), 0)
}

func TestRecorderAgreesWithAModel(t *testing.T) {
	propertytest.Check(t, func(t *rapid.T) {
		limit := rapid.IntRange(1, 12).Draw(t, "limit")
		recorder := newRecorder(t, diagnostics.RecorderConfig{Limit: limit})
		types, counts, open := []event.Type{}, map[event.Type]int64{}, map[string]int{}
		var toolErrors int64
		for range rapid.IntRange(0, 80).Draw(t, "events") {
			e := newToolEvent(
				event.Type(rapid.OneOf(rapid.Uint8Max(20), rapid.Uint8Range(uint8(event.ToolStart), uint8(event.ToolEnd))).Draw(t, "type")),
				rapid.SampledFrom([]string{"", "a", "b"}).Draw(t, "id"),
				rapid.SampledFrom([]string{"", "read", "mine"}).Draw(t, "name"))
			if rapid.Bool().Draw(t, "fails") {
				e.Failure = event.FailureTool
			}
			recordEvents(t, recorder, e)
			if !e.Type.IsLifecycle() {
				continue
			}
			types = append(types, e.Type)
			counts[e.Type]++
			if e.Type == event.ToolStart {
				open[e.Tool.CallID]++
			}
			if e.Type == event.ToolEnd {
				open[e.Tool.CallID] = max(open[e.Tool.CallID]-1, 0)
				if e.Failure != event.NoFailure {
					toolErrors++
				}
			}
		}

		snapshot := recorder.Snapshot()
		evicted := max(len(types)-limit, 0)
		tail := []event.Type{}
		for i, e := range snapshot.Events {
			tail = append(tail, e.Type)
			assertEqual(t, "seq", e.Seq, int64(evicted+i+1))
		}
		assertEqual(t, "tail", tail, types[evicted:])
		assertEqual(t, "counts", snapshot.Counts, counts)
		assertEqual(t, "evicted and errors", []int64{snapshot.Evicted, snapshot.ToolErrors}, []int64{int64(evicted), toolErrors})
		for _, tool := range snapshot.PendingTools {
			open[tool.CallID]--
		}
		for id, difference := range open {
			assertEqual(t, "open calls of id "+id+" that are not pending", difference, 0)
		}
	})
}

func BenchmarkRecordUpdate(b *testing.B) {
	recorder := newRecorder(b, diagnostics.RecorderConfig{})
	update := &event.Event{Type: event.MessageUpdate}
	for b.Loop() {
		_ = recorder.Record(update)
	}
}
