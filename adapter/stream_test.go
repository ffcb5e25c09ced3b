package adapter_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/agentotel/agentotel/adapter"
	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/internal/testutil"
)

var (
	agentStart, agentEnd = event.Event{Type: event.AgentStart}, event.Event{Type: event.AgentEnd}
	settled, appEnd      = event.Event{Type: event.AgentSettled}, event.Event{Type: event.ApplicationEnd}
	turnStart, turnEnd   = event.Event{Type: event.TurnStart}, event.Event{Type: event.TurnEnd}
	replyStart, reply    = event.Event{Type: event.MessageStart, Role: event.RoleAssistant}, event.Event{Type: event.MessageEnd, Role: event.RoleAssistant}
	failedReply          = event.Event{Type: event.MessageEnd, Role: event.RoleAssistant, Failure: event.FailureServer}
	toolResult           = event.Event{Type: event.MessageEnd, Role: event.RoleToolResult}
)

func newToolStart(id, name string) event.Event {
	return event.Event{Type: event.ToolStart, Tool: event.Tool{CallID: id, Name: name}}
}

func newToolEnd(id, name string, failure event.Failure) event.Event {
	return event.Event{Type: event.ToolEnd, Tool: event.Tool{CallID: id, Name: name}, Failure: failure}
}

func withTime(ms int, e event.Event) event.Event {
	e.Time = time.UnixMilli(1_800_000_000_000 + int64(ms))
	return e
}

func withDuration(d time.Duration, e event.Event) event.Event {
	e.Duration, e.HasDuration = d, true
	return e
}

// TestRunBoundaries plays events and pauses on a fake clock. Each run is written outcome/boundary/duration@when it was closed.
func TestRunBoundaries(t *testing.T) {
	retry, compacting := event.Event{Type: event.RetryStart}, event.Event{Type: event.CompactionStart, Reason: event.CompactionOverflow}
	likely, certain := event.Event{Type: event.AgentEnd, SettledEventSupport: event.SettledEventLikely}, event.Event{Type: event.AgentEnd, SettledEventSupport: event.SettledEventCertain}
	const second, minute = time.Second, time.Minute
	for expected, script := range map[string][]any{
		"ok/low-level-end/1s@3s":                            {agentStart, second, agentEnd, minute},
		"ok/low-level-end/1s@2s ok/low-level-end/0s@2s":     {agentStart, second, agentEnd, second, agentStart, agentEnd},
		"ok/application-end/1s@1s":                          {agentStart, agentEnd, second, appEnd, appEnd},
		"ok/session-settled/0s@0s":                          {appEnd, agentEnd, settled, agentStart, agentEnd, settled, appEnd},
		"ok/low-level-end/1m0s@1m0s":                        {agentStart, failedReply, agentEnd, retry, minute, agentStart, reply, agentEnd},
		"ok/low-level-end/2m0s@2m0s":                        {agentStart, failedReply, agentEnd, compacting, minute, event.Event{Type: event.CompactionEnd, Continues: true}, minute, agentStart, reply, agentEnd},
		"cancelled/low-level-end/1m0s@1m2s":                 {agentStart, failedReply, agentEnd, retry, minute, event.Event{Type: event.RetryEnd, Aborted: true}, minute},
		"ok/session-settled/1m0s@1m0s":                      {agentStart, certain, minute, agentStart, certain, settled},
		"ok/low-level-end/0s@1m0s":                          {agentStart, likely, minute},
		"incomplete/low-level-end/1s@1s":                    {agentStart, certain, second},
		"error/low-level-end/0s@0s":                         {agentStart, failedReply, agentEnd},
		"incomplete/none/1m0s@1m0s":                         {turnStart, newToolStart("a", "bash"), minute},
		"incomplete/none/0s@0s ok/session-settled/0s@0s":    {agentStart, turnStart, agentStart, settled},
		"ok/session-settled/0s@0s ok/session-settled/5s@5s": {agentStart, settled, agentStart, agentEnd, 5 * second, settled},
	} {
		synctest.Test(t, func(t *testing.T) {
			var runs []string
			began := time.Now()
			a, err := adapter.New(adapter.Config{Getenv: fakeGetenv("OTEL_SDK_DISABLED", "true"), OnRunEnd: func(run event.RunSummary) {
				runs = append(runs, fmt.Sprintf("%s/%s/%s@%s", run.Outcome, run.Boundary, run.Duration, time.Since(began)))
			}})
			if err != nil {
				t.Fatal(err)
			}
			stream := a.NewStream(background, adapter.StreamConfig{})
			for _, step := range script {
				if pause, ok := step.(time.Duration); ok {
					time.Sleep(pause)
				} else {
					recordEvents(stream, step.(event.Event))
				}
			}
			stream.Close()
			a.Shutdown(background)
			testutil.AssertEqual(t, "runs", strings.Join(runs, " "), expected)
		})
	}
}

func TestDuplicateCallIDsPairByNameThenAge(t *testing.T) {
	tools := replayEvents(t, withTime(0, agentStart), withTime(0, turnStart),
		withTime(1, newToolStart("x", "bash")), withTime(2, newToolStart("x", "read")), withTime(3, newToolStart("x", "bash")), withTime(4, newToolStart("a b", "ls")),
		withTime(10, newToolEnd("x", "read", 0)), withTime(20, newToolEnd("x", "bash", 0)), withTime(30, newToolEnd("x", "", 0)), withTime(40, newToolEnd("a b", "ls", 0)),
		withTime(50, withDuration(5*time.Millisecond, newToolEnd("never started", "grep", 0))),
	).All().Named("execute_tool")
	var actual []string
	for _, tool := range tools {
		actual = append(actual, fmt.Sprint(tool.Attr["gen_ai.tool.name"], " ", tool.Duration()))
	}
	testutil.AssertEqual(t, "calls", strings.Join(actual, ", "), "read 8ms, bash 19ms, bash 27ms, ls 36ms, grep 5ms")
}

func TestRequestStartsAtPreviousEvent(t *testing.T) {
	update := event.Event{Type: event.MessageUpdate}
	chats := replayEvents(t, withTime(0, agentStart),
		withTime(10, turnStart), withTime(410, replyStart), withTime(510, update), withTime(520, update), withTime(610, reply), withTime(611, turnEnd),
		withTime(700, turnStart), withTime(900, replyStart), withTime(1000, withDuration(250*time.Millisecond, reply)),
	).All().Named("chat")
	testutil.AssertEqual(t, "by arrival", chats[0].Duration(), 600*time.Millisecond)
	testutil.AssertEqual(t, "first chunk", chats.Values("gen_ai.response.time_to_first_chunk"), "0.5 <nil>")
	testutil.AssertEqual(t, "as the agent measured it", chats[1].Duration(), 250*time.Millisecond)
	testutil.AssertEqual(t, "its end", chats[1].EndTimeUnixNano, uint64(withTime(1000, reply).Time.UnixNano()))
}

func TestToolResultsCountUntilRequestSucceeds(t *testing.T) {
	chats := replayEvents(t, agentStart, reply, toolResult, toolResult, failedReply, reply, reply).All().Named("chat")
	testutil.AssertEqual(t, "tool results", chats.Values("agent.request.tool_results"), "0 2 2 0")
}

func TestStandaloneSpansCountNoRun(t *testing.T) {
	backend := replayEvents(t, turnEnd, agentEnd, newToolEnd("x", "read", 0),
		event.Event{Type: event.SideRequest, Request: event.Request{Model: "m", Usage: event.Usage{Input: 50, CostUSD: 1}}},
		event.Event{Type: event.CompactionStart, Reason: event.CompactionManual})
	backend.All().CheckTree(t)
	testutil.AssertEqual(t, "outcomes", backend.All().Values("agent.outcome"), "ok ok incomplete")
	testutil.AssertEqual(t, "runs", backend.SumMetric("agent.runs"), 0)
	testutil.AssertEqual(t, "cost", backend.SumMetric("agent.cost"), 1)
}

func TestClosedReplayStreamRetainsNothingOfEarlierRuns(t *testing.T) {
	offline, err := adapter.New(adapter.Config{Getenv: func(name string) string { return map[string]string{"OTEL_SDK_DISABLED": "true"}[name] }})
	testutil.RequireNoError(t, err)
	defer offline.Shutdown(t.Context())
	var actual []string
	stream := offline.NewStream(t.Context(), adapter.StreamConfig{
		Replay: true,
		OnRunEnd: func(run event.RunSummary) {
			actual = append(actual, fmt.Sprint(run.Outcome, " ", run.Requests, " ", run.Tools.Total()))
		},
		OnUsage: func(_ *event.RunSummary, record *event.UsageRecord) {
			actual = append(actual, "usage of "+record.Model)
		},
	})
	namedReply := event.Event{Type: event.MessageEnd, Role: event.RoleAssistant, Request: event.Request{Model: "m"}}
	for _, events := range [][]event.Event{
		{agentStart, namedReply, newToolStart("a", "read"), settled},
		{agentStart, {Type: event.CompactionEnd}, agentEnd},
		{agentStart, turnStart, failedReply},
	} {
		recordEvents(stream, events...)
		stream.Close()
	}
	testutil.AssertEqual(t, "callbacks", actual, []string{"usage of m", "ok 1 1", "usage of ", "ok 0 0", "usage of ", "error 1 0"})
}

func TestSourceSetsSpanIDs(t *testing.T) {
	call := newToolStart("x", "bash")
	call.SpanID = [8]byte{7: 3}
	spans := replayEvents(t, event.Event{Type: event.AgentStart, RunID: "mine", TraceID: [16]byte{15: 1}, SpanID: [8]byte{7: 2}}, call).All()
	tool := spans.One(t, "execute_tool")
	testutil.AssertEqual(t, "ids", fmt.Sprint(tool.Trace, tool.Parent, tool.ID, tool.Attr["agent.run.id"]),
		"00000000000000000000000000000001"+"0000000000000002"+"0000000000000003"+"mine")
}

func withRequestID(id string, e event.Event) event.Event {
	e.Request.ID = id
	return e
}

func TestRequestsOverlapByID(t *testing.T) {
	first := withRequestID("a", replyStart)
	first.Request.Start = withTime(5, first).Time
	chats := replayEvents(t, withTime(0, agentStart), withTime(10, first), withTime(20, withRequestID("b", replyStart)),
		withTime(30, withRequestID("a", reply)), withTime(50, withRequestID("b", failedReply)), withTime(50, settled)).All()
	testutil.AssertEqual(t, "durations", fmt.Sprint(chats[0].Duration(), chats[1].Duration()), "25ms 40ms")
	testutil.AssertEqual(t, "outcomes", chats.Values("agent.outcome"), "ok error ok")
}

func TestSubAgentNestsUnderItsCall(t *testing.T) {
	call := newToolStart("x", "subagent")
	call.Tool.Key = event.NewKey("call")
	inSubAgent := func(e event.Event) event.Event {
		e.ParentCall, e.Agent = call.Tool.Key, "explorer"
		return e
	}
	backend := replayEvents(t, event.Event{Type: event.Session, SessionID: "s"}, agentStart, call, inSubAgent(agentStart),
		newToolEnd("x", "subagent", 0), settled, inSubAgent(failedReply), inSubAgent(settled))
	spans := backend.All()
	spans.CheckTree(t)
	child := spans.One(t, "invoke_agent explorer")
	testutil.AssertEqual(t, "parent", child.Parent, spans.One(t, "execute_tool").ID)
	testutil.AssertEqual(t, "session", child.Attr["gen_ai.conversation.id"], any("s"))
	testutil.AssertEqual(t, "outcomes of top-level runs", spans.Named("invoke_agent").Values("agent.run.outcome"), "ok <nil>")
	testutil.AssertEqual(t, "nested runs", backend.SumMetric("agent.runs", "agent.run.nested=true"), 1)
}

func TestGetProgressNamesCurrentStep(t *testing.T) {
	recordAndDeliver(t, adapter.Config{}, func(a *adapter.Adapter) {
		stream := a.NewStream(background, adapter.StreamConfig{Tools: map[string]event.Category{"Bash": event.CategoryShell}})
		paid := reply
		paid.Request.Usage.CostUSD = 0.25
		var steps []string
		for _, e := range []event.Event{agentStart, turnStart, paid, newToolStart("x", "Bash"), settled} {
			recordEvents(stream, e)
			progress, open := stream.GetProgress()
			steps = append(steps, fmt.Sprint(open, " ", progress.Step, " ", progress.Usage.CostUSD))
		}
		testutil.AssertEqual(t, "steps", steps, []string{"true  0", "true turn 0", "true turn 0.25", "true execute_tool Bash 0.25", "false  0"})
	})
}

// TestRandomEventsKeepTreeAndTotals feeds seeded event sequences in any order.
func TestRandomEventsKeepTreeAndTotals(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		events := make([]event.Event, 300)
		for i := range events {
			e := &events[i]
			e.Type, e.Role = event.Type(random.IntN(int(event.RunUsage)+1)), event.RoleAssistant
			e.Tool = event.Tool{CallID: fmt.Sprint(random.IntN(3)), ParentCallID: fmt.Sprint(random.IntN(6)), Name: "read"}
			e.Request = event.Request{ID: []string{"", "a", "b"}[random.IntN(3)], Usage: event.Usage{Input: 1}}
			e.Failure, e.Continues = event.Failure(random.IntN(2)), random.IntN(2) == 0
		}
		expected := 0.0
		for _, e := range events {
			switch e.Type {
			case event.MessageEnd, event.ToolEnd, event.CompactionEnd, event.SideRequest, event.RunUsage:
				expected++
			}
		}
		backend := replayEvents(t, events...)
		backend.All().CheckTree(t)
		testutil.AssertEqual(t, fmt.Sprint("tokens with seed ", seed),
			[2]float64{backend.All().Sum(inputAttribute), backend.SumMetric(inputMetric)}, [2]float64{expected, expected})
	}
}
