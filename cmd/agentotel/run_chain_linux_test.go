package main_test

import (
	"os"
	"testing"

	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/internal/testutil"
)

func TestChainedCommandsExportStreamOnce(t *testing.T) {
	for agent, path := range map[string]string{
		"pi":          "internal/recordings/testdata/1.11.0/tool-ok.jsonl",
		"claude-code": "source/claudecode/testdata/2.1.359/streams/one-tool.jsonl",
		"codex":       "source/codex/testdata/0.177.4/streams/one-tool.jsonl",
		"gemini-cli":  "source/geminicli/testdata/0.72.0/streams/tool-error-recovery.jsonl",
		"opencode":    "source/opencode/testdata/1.19.6/streams/tool-error-recovery.jsonl",
	} {
		stream, err := os.ReadFile(testutil.GetRepositoryPath(path))
		testutil.RequireNoError(t, err)
		for name, script := range map[string]string{
			"run into pipe":  `"$0" run -- cat stream | "$0" pipe --report=report.json`,
			"three commands": `"$0" pipe <stream | "$0" pipe | "$0" pipe --report=report.json`,
			"late reader":    `"$0" run -- cat stream | { sleep 0.2; "$0" pipe --report=report.json; }`,
			"pipe under run": `"$0" run --report=report.json -- sh -c 'cat stream | "$0" pipe' "$0"`,
			"run under run":  `"$0" run --report=report.json -- "$0" run -- cat stream`,
		} {
			t.Run(agent+"/"+name, func(t *testing.T) {
				t.Parallel()
				u := newHealthyFixture(t)
				u.writeFile("stream", stream)
				output, err := u.newShell(script).Output()
				testutil.RequireNoError(t, err)
				testutil.AssertEqual(t, "output", string(output), string(stream))
				u.backend.All().One(t, "invoke_agent "+agent)
				testutil.AssertEqual(t, "agent.runs", u.backend.SumMetric("agent.runs"), 1)
				totals := u.readReport().Totals
				testutil.AssertEqual(t, "reported outcomes", totals.Outcomes, map[event.Outcome]int{event.OK: 1})
				u.assertInputTokens(int(totals.Input))
			})
		}
	}
}

func TestLaterWriterOfSamePipeIsTraced(t *testing.T) {
	u := newHealthyFixture(t)
	u.writeFile("first", readOneRun(t))
	u.writeFile("second", []byte(formatPiHeader("second", "demo")+piRun{name: "second", start: delegationStart, requestCount: 1, model: "m"}.formatStream(0)))
	stdin, stdout, _ := startCommand(t, u.newShell(`{ "$0" run -- sh -c 'cat first; read -r line'; cat second; } | "$0" pipe --report=report.json; echo end`))
	// The first writer exits only once the reader has taken its output.
	_, err := stdout.Discard(len(readOneRun(t)))
	testutil.RequireNoError(t, err)
	testutil.RequireNoError(t, stdin.Close())
	for line := ""; line != "end\n"; {
		line, err = stdout.ReadString('\n')
		testutil.RequireNoError(t, err)
	}
	testutil.AssertEqual(t, "exported runs", len(u.backend.All().Named("invoke_agent")), 2)
	testutil.AssertEqual(t, "reported runs", len(u.readReport().Runs), 2)
}
