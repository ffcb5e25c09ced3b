//go:build unix

package main_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentotel/agentotel/internal/testutil"
)

// newCodexFixture writes the file "stream", with the last process of a recorded scenario.
func newCodexFixture(t *testing.T, scenario string) *cliFixture {
	u := newHealthyFixture(t)
	stream, err := os.ReadFile(testutil.GetRepositoryPath("source/codex/testdata/0.177.4/streams/" + scenario + ".jsonl"))
	testutil.RequireNoError(t, err)
	u.writeFile("stream", stream[bytes.LastIndex(stream, []byte(`{"type":"thread.started"`)):])
	u.writeScript("codex", "cat stream")
	return u
}

func TestCodexTotalWithEarlierRunsIsLeftOut(t *testing.T) {
	for _, c := range []struct {
		scenario, script string
		expectedTokens   int
	}{
		{"resume", `"$0" run -- codex exec --json resume --last`, 0},
		{"fork", `"$0" run -- sh -c 'codex' codex exec fork --json ID`, 0},
		{"one-tool", `"$0" run -- codex exec --json -- resume`, 2253},
	} {
		t.Run(c.scenario, func(t *testing.T) {
			t.Parallel()
			u := newCodexFixture(t, c.scenario)
			output, err := u.newShell(c.script).CombinedOutput()
			testutil.RequireNoError(t, err)
			testutil.AssertEqual(t, "outcome", u.backend.All().One(t, "invoke_agent").Attr["agent.outcome"], "ok")
			u.assertInputTokens(c.expectedTokens)
			testutil.AssertEqual(t, "the loss is reported", strings.Contains(string(output), "1 run of Codex has no tokens"), c.expectedTokens == 0)
		})
	}
}

func TestSavedCodexStreamIsReadFromItsRollout(t *testing.T) {
	// The fork's own run has 2346 of the 4599 input tokens that its stream shows.
	for scenario, expected := range map[string]struct{ streamTokens, allTokens, runCount int }{"resume": {5799, 5799, 3}, "fork": {2346, 4599, 2}} {
		for _, script := range []string{`"$0" import stream`, `"$0" pipe <stream`} {
			t.Run(scenario+" "+script, func(t *testing.T) {
				t.Parallel()
				u := newCodexFixture(t, scenario)
				rollouts := testutil.GetRepositoryPath("source/codex/testdata/0.177.4/sessions/" + scenario)
				testutil.RequireNoError(t, os.CopyFS(filepath.Join(u.home, ".codex"), os.DirFS(rollouts)))
				testutil.RequireNoError(t, u.newShell(script).Run())
				testutil.AssertEqual(t, "input tokens", u.backend.All().Sum("gen_ai.usage.input_tokens"), float64(expected.streamTokens))
				u.runImport()
				u.assertInputTokens(expected.allTokens)
				testutil.AssertEqual(t, "runs", len(u.backend.All().Named("invoke_agent")), expected.runCount)
			})
		}
	}
}
