package extension

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/agentotel/agentotel/e2e/harness"
	"github.com/agentotel/agentotel/e2e/pidriver"
	"github.com/agentotel/agentotel/e2e/stack"
	"github.com/agentotel/agentotel/internal/otlptest"
	"github.com/agentotel/agentotel/internal/testutil"
)

func assertTotals(t *testing.T, description string, actual, expected totals) {
	t.Helper()
	testutil.AssertEqual(t, description+": input tokens", actual.InputTokens, expected.InputTokens)
	testutil.AssertEqual(t, description+": output tokens", actual.OutputTokens, expected.OutputTokens)
	testutil.AssertEqual(t, description+": cost", actual.CostUSD, expected.CostUSD)
}

func (f *cliFixture) readUsage(t *testing.T) totals {
	t.Helper()
	var usage struct{ Total totals }
	testutil.RequireNoError(t, json.Unmarshal([]byte(f.runShell(t, "agentotel usage --json").Stdout), &usage))
	return usage.Total
}

func sumSpans(spans otlptest.Spans) totals {
	return totals{spans.Sum("gen_ai.usage.input_tokens"), spans.Sum("gen_ai.usage.output_tokens"), spans.Sum("agent.cost.usd")}
}

func sumTrace(trace stack.Trace) (sum totals) {
	for _, span := range trace.Spans {
		for name, total := range map[string]*float64{
			"gen_ai.usage.input_tokens": &sum.InputTokens, "gen_ai.usage.output_tokens": &sum.OutputTokens, "agent.cost.usd": &sum.CostUSD,
		} {
			value, _ := span.Tags[name].(float64)
			*total += value
		}
	}
	return sum
}

func (f *cliFixture) addExtension(t *testing.T, name string) {
	harness.WriteFile(t, filepath.Join(f.AgentDir, "extensions", name+".js"), harness.ReadFile(t, "testdata/"+name+".cjs"))
}

// newDelegateCall takes where the sub-agent stores its session: "none", "below" its parent's, or in the "default" directory.
func newDelegateCall(storage string) pidriver.ToolCall {
	return pidriver.ToolCall{Name: "delegate", Args: map[string]any{"storage": storage}}
}

func TestEveryViewOfRunWithSubAgentEqualsBill(t *testing.T) {
	servers := stack.Start(t)
	delegate := newDelegateCall("none")
	example := pidriver.ToolCall{Name: "subagent", Args: map[string]any{"agent": "scout", "task": "Look"}}
	for service, c := range map[string]struct {
		installed bool
		command   string
		call      pidriver.ToolCall
	}{
		"installed":                    {true, "pi -p", delegate},
		"installed-stream":             {true, "agentotel run -- pi --mode json", delegate},
		"installed-stored":             {true, "pi -p", newDelegateCall("below")},
		"installed-default":            {true, "pi -p", newDelegateCall("default")},
		"not-installed-stored":         {false, "agentotel run -- pi --mode json", newDelegateCall("below")},
		"not-installed-default":        {false, "agentotel run -- pi -p", newDelegateCall("default")},
		"installed-example":            {true, "pi -p", example},
		"not-installed-stream":         {false, "agentotel run -- pi --mode json", delegate},
		"installed-example-stream":     {true, "agentotel run -- pi --mode json", example},
		"not-installed-example-stream": {false, "agentotel run -- pi --mode json", example},
		"not-installed-example-pipe":   {false, `sh -c 'pi --mode json "$@" | agentotel pipe' sh`, example},
		"not-installed-example":        {false, "agentotel run -- pi -p", example},
	} {
		t.Run(service, func(t *testing.T) {
			// The costs are $0.30, $1.20 and $0.60, which the views show without rounding.
			f := newFixture(t, pidriver.Config{Steps: steps{
				{Tools: calls{c.call}, Usage: &pidriver.Usage{Input: 50_000, Output: 10_000}},
				{Text: "Looked.", Usage: &pidriver.Usage{Input: 200_000, Output: 40_000}},
				{Text: "Done.", Usage: &pidriver.Usage{Input: 100_000, Output: 20_000}},
			}})
			f.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", servers.Collector.URL())
			f.Setenv("OTEL_SERVICE_NAME", service)
			f.addExtension(t, "delegate")
			// A sub-agent that is itself recorded adds its run, turn and request.
			spanCount := 6
			if c.installed {
				f.runShell(t, "agentotel install pi")
				spanCount = 9
			}
			f.runShell(t, c.command+" -e "+f.setUpExampleSubAgent(t)+" Go")
			f.waitForBridgeExit(t)
			bill := f.getBill()
			testutil.AssertEqual(t, "the bill", bill.CostUSD, 2.1)

			assertTotals(t, "usage", f.readUsage(t), bill)
			testutil.AssertContains(t, f.runShell(t, "agentotel show").Stdout, "$2.10")
			testutil.AssertContains(t, f.runShell(t, "agentotel status").Stdout, "$2.10")
			f.runShell(t, "agentotel import") // it must send nothing again
			assertTotals(t, "Jaeger", sumTrace(servers.Jaeger.WaitTraces(t, service, nil, 1, spanCount)[0]), bill)
			for metric, expected := range map[string]float64{
				"agent_cost_total": bill.CostUSD, "gen_ai_client_inference_usage_input_tokens_total": bill.InputTokens,
				"gen_ai_client_inference_usage_output_tokens_total": bill.OutputTokens,
			} {
				servers.Prometheus.WaitValue(t, fmt.Sprintf("sum(%s{job=%q})", metric, service), expected)
			}
		})
	}
}

func TestUsageCountsStoredSubAgentOnce(t *testing.T) {
	for _, command := range []string{"pi -p Go", "agentotel run -- pi --mode json Go"} {
		for _, storage := range []string{"below", "default"} {
			f := newFixture(t, pidriver.Config{Steps: steps{{Tools: calls{newDelegateCall(storage)}}, finalStep, finalStep}})
			f.addExtension(t, "delegate")
			f.runShell(t, command)
			assertTotals(t, command+", usage, "+storage, f.readUsage(t), f.getBill())
			f.runShell(t, "agentotel import")
			assertTotals(t, command+", spans, "+storage, sumSpans(f.backend.All()), f.getBill())
		}
	}
}

func TestBilledEntriesCountOnceLiveAndInSessionFile(t *testing.T) {
	for name, command := range map[string]string{"extension": "agentotel install pi && pi --mode rpc", "stream": "agentotel run -- pi --mode rpc"} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, pidriver.Config{Steps: steps{{Status: 503}, finalStep}})
			f.addExtension(t, "billed_entries")
			pi := f.startRPC(t, command)
			pi.sendCommand(promptCommand, "agent_settled")
			pi.sendCommand(`{"type":"prompt","message":"/rewind"}`, "rewound")
			pi.close()
			spans, bill := f.waitForBridgeExit(t), f.getBill()
			spans.One(t, "compaction")
			expected := totals{bill.InputTokens + 14, bill.OutputTokens + 2, bill.CostUSD + 1}
			if name == "extension" { // a stream has no event for a branch summary
				assertTotals(t, "spans", sumSpans(spans), expected)
			}
			assertTotals(t, "usage", f.readUsage(t), expected)
			f.runShell(t, "agentotel import")
			assertTotals(t, "spans after import", sumSpans(f.backend.All()), expected)
			f.backend.All().One(t, "invoke_agent")
		})
	}
}
