package sdktest

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"testing"

	"github.com/agentotel/agentotel/adapter"
	"github.com/agentotel/agentotel/integrations/genaihttp"
	"github.com/agentotel/agentotel/integrations/internal/fixture"
	"github.com/agentotel/agentotel/integrations/internal/mockmodel"
	"github.com/agentotel/agentotel/internal/testutil"
)

// testCase is one SDK in one mode.
type testCase struct {
	*fixture.Fixture
	sdk
	loopConfig
}

func runTestCases(t *testing.T, streamedModes []bool, test func(*testing.T, *testCase)) {
	for _, sdk := range sdks {
		for _, streamed := range streamedModes {
			t.Run(fmt.Sprintf("%s/streamed=%v", sdk.name, streamed), func(t *testing.T) {
				test(t, &testCase{fixture.New(t), sdk, loopConfig{client: genaihttp.NewClient(), streamed: streamed}})
			})
		}
	}
}

var bothModes, streamedMode = []bool{false, true}, []bool{true}

func (c *testCase) runAgent(ctx context.Context, name string) (err error) {
	run := c.StartRun(ctx, adapter.RunInfo{Agent: name})
	defer run.EndDeferred(&err)
	return c.runLoop(run.Context(ctx), c.loopConfig)
}

func TestPlainLoopGetsWholeTrace(t *testing.T) {
	runTestCases(t, bothModes, func(t *testing.T, c *testCase) {
		c.url = mockmodel.Start(t,
			mockmodel.Step{Tools: []string{"lookup", "search", mockmodel.Canary}}, mockmodel.Step{Status: 429}, mockmodel.Step{Status: 503},
			mockmodel.Step{Tools: []string{"lookup"}}, mockmodel.Step{})
		c.runTool = func(_ context.Context, _, name string) bool { return name == "search" }
		testutil.RequireNoError(t, c.runAgent(t.Context(), "support"))

		searchOutcome := ""
		if c.marksToolErrors {
			searchOutcome = " error=tool_error"
		}
		c.AssertTrace(3, `
			invoke_agent support
			  turn
			    chat mock-model
			    execute_tool _OTHER estimated
			    execute_tool lookup estimated
			    execute_tool search`+searchOutcome+` estimated
			  turn
			    chat mock-model error=rate_limit
			    chat mock-model error=server_error
			    chat mock-model
			    execute_tool lookup estimated
			  turn
			    chat mock-model`)
		c.AssertAttribute("invoke_agent support", "agent.run.retries", "2")
		c.AssertAttribute("chat mock-model", "gen_ai.provider.name", c.provider, c.provider, c.provider, c.provider, c.provider)
		c.AssertAttribute("chat mock-model", "gen_ai.response.id", "response_0", "response_3", "response_4")
		c.AssertAttribute("chat mock-model", "http.response.status_code", "429", "503")
		c.AssertAttribute("chat mock-model", "agent.request.tool_results", "0", "3", "3", "3", "1")
		expectedFirstChunkCount := map[bool]int{true: 3}[c.streamed]
		testutil.AssertEqual(t, "first chunks", len(c.ListAttributeValues("chat mock-model", "gen_ai.response.time_to_first_chunk")), expectedFirstChunkCount)
	})
}

func TestHostReportedToolAndSubAgentCountOnce(t *testing.T) {
	runTestCases(t, bothModes, func(t *testing.T, c *testCase) {
		c.url = mockmodel.Start(t, mockmodel.Step{Tools: []string{"lookup", "search"}}, mockmodel.Step{}, mockmodel.Step{})
		c.runTool = func(ctx context.Context, callID, name string) bool {
			if name == "search" {
				tool := adapter.RunFromContext(ctx).StartTool(callID, name)
				tool.End(c.runAgent(tool.Context(ctx), "researcher"))
			}
			return false
		}
		testutil.RequireNoError(t, c.runAgent(t.Context(), "support"))
		c.AssertTrace(3, `
			invoke_agent support
			  turn
			    chat mock-model
			    execute_tool lookup estimated
			    execute_tool search
			      invoke_agent researcher
			        turn
			          chat mock-model
			  turn
			    chat mock-model`)
	})
}

func TestOutputLimitFailsRun(t *testing.T) {
	runTestCases(t, bothModes, func(t *testing.T, c *testCase) {
		c.url = mockmodel.Start(t, mockmodel.Step{Truncated: true})
		testutil.RequireNoError(t, c.runAgent(t.Context(), "support"))
		c.AssertAttribute("invoke_agent support", "error.type", "max_tokens")
	})
}

func TestStreamFaultsAreClassified(t *testing.T) {
	for fault, expected := range map[mockmodel.Fault]string{mockmodel.ErrorEvent: "overloaded", mockmodel.EarlyEOF: "connection", mockmodel.Disconnect: "connection"} {
		runTestCases(t, streamedMode, func(t *testing.T, c *testCase) {
			c.url = mockmodel.Start(t, mockmodel.Step{Fault: fault})
			_ = c.runAgent(t.Context(), "support") // the SDKs report no error for some faults
			c.AssertAttribute("chat mock-model", "error.type", expected)
			c.AssertAttribute("invoke_agent support", "error.type", expected)
			if c.name == "anthropic" || c.name == "gemini" {
				c.AssertAttribute("chat mock-model", "gen_ai.usage.input_tokens", "1000")
			}
		})
	}
}

func TestCancellationWithCause(t *testing.T) {
	runTestCases(t, streamedMode, func(t *testing.T, c *testCase) {
		ctx, cancel := context.WithCancelCause(t.Context())
		c.url = mockmodel.Start(t, mockmodel.Step{Fault: mockmodel.Hang, OnHang: func() { cancel(errors.New(mockmodel.Canary)) }})
		_ = c.runAgent(ctx, "support")
		c.AssertAttribute("chat mock-model", "agent.outcome", "cancelled")
		c.AssertAttribute("invoke_agent support", "agent.outcome", "cancelled")
	})
}

func TestStackedTransportsRecordOnce(t *testing.T) {
	runTestCases(t, streamedMode, func(t *testing.T, c *testCase) {
		c.url = mockmodel.Start(t, mockmodel.Step{Tools: []string{"lookup"}}, mockmodel.Step{})
		c.client = &http.Client{Transport: genaihttp.NewTransport(genaihttp.NewTransport(nil))}
		testutil.RequireNoError(t, c.runAgent(t.Context(), "support"))
		c.AssertTrace(2, `
			invoke_agent support
			  turn
			    chat mock-model
			    execute_tool lookup estimated
			  turn
			    chat mock-model`)
	})
}
