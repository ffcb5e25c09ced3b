//go:build unix

package main_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/agentotel/agentotel/internal/testutil"
)

var delegationStart = time.Date(2026, 3, 1, 9, 0, 0, 0, time.UTC)

// writePiSession stores a run that has requestCount requests under the name that pi would give it, and returns the path.
func (u *cliFixture) writePiSession(project, name string, start time.Time, requestCount int) string {
	run := piRun{name: name, start: start, requestCount: requestCount, model: "m"}
	return u.writeFile(fmt.Sprintf(".pi/agent/sessions/--%s--/%s-000Z_%s.jsonl", project, start.Format("2006-01-02T15-04-05"), name),
		[]byte(formatPiHeader(name, project)+run.formatEntries()))
}

// writeDelegatingSession stores a run with 200 input tokens, whose call lasts a minute and reports the usage of
// reportedCount further requests. It returns the run's stream.
func (u *cliFixture) writeDelegatingSession(reportedCount int) (stream []byte) {
	run := piRun{name: "parent", start: delegationStart, requestCount: 2, model: "m"}
	usage := fmt.Sprintf(`"usage":{"input":%d,"output":%d,"cost":{"total":0.01}}`, 100*reportedCount, 10*reportedCount)
	replacements := []string{`"isError":false,"durationMs"`, usage + `,"isError":false,"durationMs"`, `"isError":false}`, `"result":{` + usage + `},"isError":false}`}
	for _, offset := range []time.Duration{2 * time.Second, 3 * time.Second} {
		at := delegationStart.Add(offset)
		replacements = append(replacements, at.Format(time.RFC3339), at.Add(time.Minute).Format(time.RFC3339),
			fmt.Sprint(at.UnixMilli()), fmt.Sprint(at.Add(time.Minute).UnixMilli()))
	}
	replacer, header := strings.NewReplacer(replacements...), formatPiHeader("parent", "demo")
	u.writeFile(piSessionDirectory+"2026-03-01T09-00-00-000Z_parent.jsonl", []byte(header+replacer.Replace(run.formatEntries())))
	return []byte(header + replacer.Replace(run.formatStream(0)))
}

func (u *cliFixture) assertInputTokens(expected int) {
	u.t.Helper()
	u.backend.All().CheckTree(u.t)
	testutil.AssertEqual(u.t, "input tokens in the backend", u.backend.All().Sum("gen_ai.usage.input_tokens"), float64(expected))
	testutil.AssertEqual(u.t, "input tokens in usage", u.getUsageTotal().InputTokens, int64(expected))
}

func TestSubAgentInSessionOfItsOwnCountsOnce(t *testing.T) {
	for name, c := range map[string]struct {
		reportedCount int
		// firstCommand is what has seen a part of the work before the import.
		firstCommand                   string
		expectedTokens, expectedNested int
	}{
		"one sub-agent":                {reportedCount: 2, expectedTokens: 900, expectedNested: 1},
		"two sub-agents":               {reportedCount: 3, expectedTokens: 900, expectedNested: 2},
		"usage of something else":      {reportedCount: 8, expectedTokens: 1700},
		"parent traced live":           {reportedCount: 3, firstCommand: "pipe", expectedTokens: 900},
		"sub-agent imported before it": {reportedCount: 2, firstCommand: "import", expectedTokens: 900},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u := newHealthyFixture(t)
			stream := u.writeDelegatingSession(c.reportedCount)
			u.writePiSession("demo", "first", delegationStart.Add(5*time.Second), 1)
			secondPath := u.writePiSession("other", "second", delegationStart.Add(10*time.Second), 2)
			u.writePiSession("demo", "unrelated", delegationStart.Add(7*time.Second), 4)
			switch c.firstCommand {
			case "pipe":
				u.runSuccessfully(stream, "pipe")
			case "import":
				u.runImport(secondPath)
			}
			for range 2 {
				u.runImport()
				u.assertInputTokens(c.expectedTokens)
			}
			testutil.AssertEqual(t, "nested runs", len(u.backend.All().Named("invoke_agent").With("agent.run.nested", true)), c.expectedNested)
		})
	}
}

func TestSessionOutsideCallIsNotItsSubAgent(t *testing.T) {
	u := newHealthyFixture(t)
	u.writeDelegatingSession(2)
	u.writePiSession("demo", "earlier", delegationStart.Add(-time.Second), 2)
	u.writePiSession("demo", "outlasting", delegationStart.Add(time.Minute), 2)
	u.runImport()
	u.assertInputTokens(800)
}
