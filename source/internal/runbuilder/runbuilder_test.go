package runbuilder

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/internal/propertytest"
	"github.com/agentotel/agentotel/internal/testutil"
	"github.com/agentotel/agentotel/source"
)

func getTime(seconds int) time.Time { return time.Unix(int64(1_800_000_000+seconds), 0) }

func TestBuildRetriesWithinTurn(t *testing.T) {
	run := Run{Start: getTime(0), End: getTime(9), Requests: []*Request{
		{End: getTime(1), Failure: event.FailureServer},
		{Start: getTime(2), End: getTime(3), Calls: []*Call{{End: getTime(5)}}},
		{End: getTime(8)},
	}}
	var actual []string
	for _, e := range run.Build().Events {
		actual = append(actual, e.Type.String()+"@"+strconv.Itoa(e.Time.Second()))
	}
	testutil.AssertEqual(t, "events", actual, strings.Fields(`agent_start@0
		turn_start@0 message_start@0 message_end@1 auto_retry_start@1 auto_retry_end@2 message_start@2 message_end@3
		tool_execution_start@3 tool_execution_end@5 message_end@5 turn_end@5
		turn_start@5 message_start@5 message_end@8 turn_end@8 agent_settled@9`))
}

func TestBuildOrdersInconsistentTimes(t *testing.T) {
	propertytest.Check(t, func(t *rapid.T) {
		drawTime := func() time.Time {
			if seconds := rapid.IntRange(0, 9).Draw(t, "seconds"); seconds > 0 {
				return getTime(seconds)
			}
			return time.Time{}
		}
		run := Run{Start: getTime(3), End: drawTime()}
		for i := range rapid.IntRange(0, 4).Draw(t, "request count") {
			request := &Request{Start: drawTime(), End: drawTime()}
			for j := range rapid.IntRange(0, 2).Draw(t, "call count") {
				request.Calls = append(request.Calls, &Call{Start: drawTime(), End: drawTime(), Tool: event.Tool{CallID: strconv.Itoa(10*i + j)}})
			}
			run.Requests = append(run.Requests, request)
		}
		_ = run.Emit(&source.ReadRequest{BorrowEvents: true}, func(built *source.Run) error {
			if !slices.IsSortedFunc(built.Events, func(a, b event.Event) int { return a.Time.Compare(b.Time) }) {
				t.Fatal("the events are not in time order")
			}
			started := map[string]bool{}
			for _, e := range built.Events {
				if started[e.Tool.CallID] = started[e.Tool.CallID] || e.Type == event.ToolStart; e.Type == event.ToolEnd && !started[e.Tool.CallID] {
					t.Fatalf("call %s ends before it starts", e.Tool.CallID)
				}
			}
			return nil
		})
	})
}

func TestJoinContentIsBounded(t *testing.T) {
	var content []event.Content
	for _, part := range []string{"a", "", "b", strings.Repeat("c", event.MaxContentBytes)} {
		content = JoinContent(content, event.Replies, event.Replies, func() string { return part })
	}
	testutil.AssertEqual(t, "content", content, []event.Content{{Kind: event.Replies, Text: "a\nb\n" + strings.Repeat("c", event.MaxContentBytes-4)}})
}
