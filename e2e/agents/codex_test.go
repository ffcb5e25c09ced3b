package agents

import (
	"bufio"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/agentotel/agentotel/e2e/harness"
	"github.com/agentotel/agentotel/internal/testutil"
)

func TestCodex(t *testing.T) {
	runScenarios(t, &agent{
		name: "codex", executable: "codex", protocol: protocol{classifyCodexRequest, writeResponsesAPIResponse},
		configure: configureCodex, approveHook: approveCodexHooks,
		headlessArguments: []string{"exec", "--json", "--skip-git-repo-check"},
		readyText:         "/project", exitCommand: "/quit", shellTool: "exec_command",
		// The default model calls tools through a script.
		callShell: func(command string) toolCall {
			return toolCall{name: "exec", input: "text(await tools.exec_command(" + formatJSON(object{"cmd": command, "login": false, "yield_time_ms": 30000}) + "))"}
		},
		addSubagentSteps: func(m *model) {
			m.addSteps(queueMain,
				step{calls: []toolCall{{namespace: "collaboration", name: "spawn_agent", arguments: object{"task_name": "task", "message": subagentPrompt, "fork_turns": "all"}}}},
				step{calls: []toolCall{{namespace: "collaboration", name: "wait_agent", arguments: object{"timeout_ms": 30000}}}})
			m.addSteps(queueSubagent, answer)
		},
	}, scenario{"ResumeNeverCountsEarlierRuns", testCodexResumeNeverCountsEarlierRuns})
}

func testCodexResumeNeverCountsEarlierRuns(f *fixture) {
	runScript := func(script string) string {
		// The command makes the thread older than the next launch, and the run longer than a saved one, by a clear margin.
		f.model.addSteps(queueMain, f.newShellStep("sleep 1"), answer)
		return f.runCommand(append([]string{"bash", "-o", "pipefail", "-c", script, f.program, "codex"}, f.agent.headlessArguments...)...)
	}
	runScript(`"$0" run -- "$@" first`)
	runScript(`"$0" run -- "$@" resume --last second`)
	f.waitForTraces(traceSummary{Outcomes: []string{"ok", "ok"}, ShellOutcomes: []string{"ok", "ok"}})

	output := runScript(`"$@" resume --last third | CODEX_HOME="$PWD/elsewhere" "$0" pipe --report=report.json 2>&1`)
	testutil.AssertContains(f.t, output, "1 run of Codex has no tokens")
	report := harness.ReadFile(f.t, filepath.Join(f.project, "report.json"))
	testutil.AssertEqual(f.t, "runs and input tokens without the rollout", gjson.Get(report, "[runs.#,totals.input_tokens]").Raw, "[1,0]")
	expectedTokens, _ := f.model.getUsage()
	testutil.AssertEqual(f.t, "tokens of usage --json", f.getRecordedUsage(), expectedTokens)
}

// configureCodex leaves the background server on, as it is by default.
func configureCodex(f *fixture) []string {
	harness.WriteFile(f.t, filepath.Join(f.home, ".codex", "config.toml"), fmt.Sprintf(`
model_provider = "mock"
sandbox_mode = "workspace-write"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features = {daemon_updates = false, plugins = false}
model_providers.mock = {name = "mock", base_url = "%s/v1", env_key = "MOCK_API_KEY", wire_api = "responses"}

[projects.%q]
trust_level = "trusted"
`, f.model.url, f.project))
	return []string{"MOCK_API_KEY=made-up-key"}
}

// approveCodexHooks stores each hook's hash in the fixture's config.toml, as the terminal UI's review screen does.
func approveCodexHooks(f *fixture) {
	server := f.newCommand("codex", "app-server")
	stdin, err := server.StdinPipe()
	testutil.RequireNoError(f.t, err)
	stdout, err := server.StdoutPipe()
	testutil.RequireNoError(f.t, err)
	testutil.RequireNoError(f.t, server.Start())
	fmt.Fprintln(stdin, formatJSON(object{"id": 1, "method": "initialize", "params": object{"clientInfo": object{"name": "test", "version": "1"}}}))
	var hooks []gjson.Result
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		switch reply := gjson.Parse(lines.Text()); reply.Get("id").Int() {
		case 1:
			fmt.Fprintln(stdin, formatJSON(object{"id": 2, "method": "hooks/list", "params": object{"cwds": []string{f.project}}}))
		case 2:
			hooks = reply.Get("result.data.0.hooks").Array()
			testutil.RequireNoError(f.t, stdin.Close())
		}
	}
	testutil.RequireNoError(f.t, server.Wait())
	testutil.AssertEqual(f.t, "hooks that Codex lists", len(hooks), 2)
	path := filepath.Join(f.home, ".codex", "config.toml")
	config := harness.ReadFile(f.t, path)
	for _, hook := range hooks {
		config += fmt.Sprintf("\n[hooks.state.%q]\ntrusted_hash = %q\n", hook.Get("key").Str, hook.Get("currentHash").Str)
	}
	harness.WriteFile(f.t, path, config)
}

func classifyCodexRequest(request *http.Request, _ string) queue {
	metadata := gjson.Parse(request.Header.Get("X-Codex-Turn-Metadata"))
	switch kind := metadata.Get("request_kind").Str; {
	case !strings.HasSuffix(request.URL.Path, "/responses") || request.Method != http.MethodPost:
		return queueNone
	case metadata.Get("thread_source").Str == "thread_title", kind != "" && kind != "turn":
		return queueSide
	case request.Header.Get("X-Openai-Subagent") != "":
		return queueSubagent
	}
	return queueMain
}

// writeResponsesAPIResponse streams a response of the OpenAI Responses API.
func writeResponsesAPIResponse(writer http.ResponseWriter, _ *http.Request, body string, reply response) {
	summary := object{"id": fmt.Sprint("resp_", reply.index), "model": gjson.Get(body, "model").Str}
	writeEvent(writer, "response.created", object{"response": summary})
	var items []object
	if reply.text != "" {
		items = append(items, object{"type": "message", "role": "assistant", "content": []object{{"type": "output_text", "text": reply.text}}})
	}
	for i, call := range reply.calls {
		item := object{"type": "custom_tool_call", "call_id": fmt.Sprintf("call_%d_%d", reply.index, i), "name": call.name, "input": call.input}
		if call.input == "" {
			item["type"], item["namespace"], item["arguments"] = "function_call", call.namespace, formatJSON(call.arguments)
		}
		items = append(items, item)
	}
	for i, item := range items {
		item["id"] = fmt.Sprintf("item_%d_%d", reply.index, i)
		writeEvent(writer, "response.output_item.done", object{"output_index": i, "item": item})
	}
	summary["usage"] = object{
		"input_tokens": reply.usage.Input, "input_tokens_details": object{"cached_tokens": reply.usage.CacheRead},
		"output_tokens": reply.usage.Output, "total_tokens": reply.usage.Input + reply.usage.Output,
	}
	writeEvent(writer, "response.completed", object{"response": summary})
}
