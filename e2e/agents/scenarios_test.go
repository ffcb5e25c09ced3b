package agents

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/agentotel/agentotel/e2e/harness"
	"github.com/agentotel/agentotel/e2e/stack"
	"github.com/agentotel/agentotel/internal/testutil"
)

// All text that must stay private contains canary.
const (
	canary         = "CANARY_"
	prompt         = "CANARY_PROMPT do the task"
	subagentPrompt = "CANARY_SUBPROMPT do the subtask"
)

var answer = step{text: "CANARY_REPLY done"}

// scenario is a test that gets a fixture of its own.
type scenario struct {
	name string
	run  func(*fixture)
}

// runScenarios runs what every agent must pass, and then additionalScenarios.
func runScenarios(t *testing.T, a *agent, additionalScenarios ...scenario) {
	jaeger := stack.StartJaeger(t)
	for _, s := range append([]scenario{
		{"RunAndHookAndImportRecordOnce", testRunAndHookAndImportRecordOnce},
		{"PipeAndImportRecordOnce", testPipeAndImportRecordOnce},
		{"RunIntoPipeRecordsOnce", testRunIntoPipeRecordsOnce},
		{"HookTracesTerminalUI", testHookTracesTerminalUI},
		{"MissingOrCrashingProgramBlocksNothing", testMissingOrCrashingProgramBlocksNothing},
	}, additionalScenarios...) {
		t.Run(s.name, func(t *testing.T) { s.run(newFixture(t, a, jaeger)) })
	}
}

// addShellSteps scripts a command that succeeds and one that fails.
func (f *fixture) addShellSteps() {
	f.model.addSteps(queueMain, f.newShellStep("echo CANARY_RESULT"), f.newShellStep("echo CANARY_ERROR >&2; exit 3"))
}

func (f *fixture) newShellStep(command string) step {
	return step{text: "CANARY_TEXT calling a tool", calls: []toolCall{f.agent.callShell(command)}}
}

// assertImportAddsNothing imports the agent's default directory, and checks Jaeger, `usage` and the stored bytes.
func (f *fixture) assertImportAddsNothing(expected traceSummary) {
	f.t.Helper()
	f.runCommand(f.program, "import")
	side := f.waitForTraces(expected)
	expectedTokens, _ := f.model.getUsage()
	expectedTokens.add(side)
	testutil.AssertEqual(f.t, "tokens of usage --json", f.getRecordedUsage(), expectedTokens)
	f.assertNoStoredCanary()
}

func (f *fixture) getRecordedUsage() tokens {
	f.t.Helper()
	var report struct {
		Total struct {
			Input     int `json:"input_tokens"`
			CacheRead int `json:"cache_read_tokens"`
			Output    int `json:"output_tokens"`
		}
	}
	testutil.RequireNoError(f.t, json.Unmarshal([]byte(f.runCommand(f.program, "usage", "--json")), &report))
	return tokens(report.Total)
}

func testRunAndHookAndImportRecordOnce(f *fixture) {
	expected := traceSummary{Outcomes: []string{"ok"}, ShellOutcomes: []string{"ok", "error"}}
	f.installHook()
	f.addShellSteps()
	if f.agent.addSubagentSteps != nil {
		f.agent.addSubagentSteps(f.model)
		expected.SubagentCount = 1
	}
	f.model.addSteps(queueMain, answer)
	testutil.AssertContains(f.t, f.runCommand(append([]string{f.program, "run", "--"}, f.getHeadlessCommand()...)...), answer.text)
	f.waitForTraces(expected)
	f.waitForFollowerExit()
	f.assertImportAddsNothing(expected)
}

func testPipeAndImportRecordOnce(f *fixture) { f.assertPipelineRecordsOnce(`"$@" | "$0" pipe`) }

func testRunIntoPipeRecordsOnce(f *fixture) {
	f.assertPipelineRecordsOnce(`"$0" run -- "$@" | "$0" pipe`)
}

// assertPipelineRecordsOnce takes a script in which $0 is agentotel and $@ the agent's command.
func (f *fixture) assertPipelineRecordsOnce(script string) {
	f.addShellSteps()
	f.model.addSteps(queueMain, answer)
	f.runCommand(append([]string{"bash", "-o", "pipefail", "-c", script, f.program}, f.getHeadlessCommand()...)...)
	expected := traceSummary{Outcomes: []string{"ok"}, ShellOutcomes: []string{"ok", "error"}}
	f.waitForTraces(expected)
	f.assertImportAddsNothing(expected)
}

func testHookTracesTerminalUI(f *fixture) {
	f.installHook()
	ui := f.startTerminal()
	f.addShellSteps()
	f.model.addSteps(queueMain, answer)
	ui.submitPrompt(prompt)
	expected := traceSummary{Outcomes: []string{"ok"}, ShellOutcomes: []string{"ok", "error"}}
	f.waitForTraces(expected)

	f.model.addSteps(queueMain, f.newShellStep("touch started; sleep 600"))
	ui.submitPrompt(prompt + " again")
	harness.WaitUntil(f.t, func() error {
		_, err := os.Stat(filepath.Join(f.project, "started"))
		return err
	})
	if !f.agent.storesUsageAfterTools {
		harness.WaitUntil(f.t, func() error { // the agent writes its session file asynchronously
			if total, _ := f.model.getUsage(); f.getRecordedUsage().Input < total.Input {
				return errors.New("the session file lacks the last request")
			}
			return nil
		})
	}
	ui.killAgent()
	if f.agent.storesUsageAfterTools {
		f.model.excludeLastRequest()
	}
	expected.Outcomes = append(expected.Outcomes, "incomplete")
	f.waitForTraces(expected)
	f.waitForFollowerExit()
	f.assertImportAddsNothing(expected)
	testutil.AssertNotContains(f.t, f.model.getRequestText(), "agentotel hook", f.program)
}

func testMissingOrCrashingProgramBlocksNothing(f *fixture) {
	program := filepath.Join(f.home, "agentotel")
	testutil.RequireNoError(f.t, os.Link(f.program, program))
	f.program = program
	f.installHook()
	for _, replacement := range []string{"", "#!/bin/sh\necho HOOK_OUTPUT; echo HOOK_OUTPUT >&2; exit 2\n"} {
		testutil.RequireNoError(f.t, os.RemoveAll(program))
		if replacement != "" {
			testutil.RequireNoError(f.t, os.WriteFile(program, []byte(replacement), 0o700))
		}
		f.model.addSteps(queueMain, f.newShellStep("echo ran >>calls"), answer)
		testutil.AssertContains(f.t, f.runCommand(f.getHeadlessCommand()...), answer.text)
	}
	testutil.AssertEqual(f.t, "tool output", harness.ReadFile(f.t, filepath.Join(f.project, "calls")), "ran\nran\n")
	testutil.AssertNotContains(f.t, f.model.getRequestText(), "HOOK_OUTPUT", program)
}
