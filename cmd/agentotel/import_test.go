//go:build unix

package main_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/agentotel/agentotel/cmd/agentotel/internal/store"
	"github.com/agentotel/agentotel/internal/otlptest"
	"github.com/agentotel/agentotel/internal/recordings"
	"github.com/agentotel/agentotel/internal/testutil"
)

func TestImportSendsTotalsOfEachRecordingOnce(t *testing.T) {
	for _, expected := range recordings.All(t) {
		if len(expected.SessionFiles) == 0 {
			continue
		}
		t.Run(expected.Name, func(t *testing.T) {
			u := newHealthyFixture(t)
			dryRun := u.runImport(append(expected.SessionFiles, "--dry-run")...)
			testutil.AssertEqual(t, "spans after a dry run", len(u.backend.Spans()), 0)
			totals, spans := u.runImport(expected.SessionFiles...), u.backend.All()
			spans.CheckTree(t)
			testutil.AssertEqual(t, "usage of the dry run", dryRun.Usage, totals.Usage)
			testutil.AssertEqual(t, "runs", [2]int{totals.Runs, len(spans.Named("invoke_agent"))}, [2]int{expected.Runs, expected.Runs})
			testutil.AssertEqual(t, "tool calls", len(spans.Named("execute_tool")), expected.ToolCalls+expected.NestedToolCalls)
			testutil.AssertEqual(t, "input tokens of import, backend and usage",
				[3]float64{float64(totals.Usage.Input), spans.Sum("gen_ai.usage.input_tokens"), float64(u.getUsageTotal().InputTokens)},
				[3]float64{expected.InputTokens(), expected.InputTokens(), expected.InputTokens()})
			testutil.AssertEqual(t, "cost", spans.Sum("agent.cost.usd"), expected.Cost+expected.CompactionCost)

			again := u.runImport(append(expected.SessionFiles, expected.Path)...)
			testutil.AssertEqual(t, "new runs in a second import, with the stream", again.Runs, 0)
			testutil.AssertEqual(t, "input tokens after it", u.backend.All().Sum("gen_ai.usage.input_tokens"), expected.InputTokens())
			testutil.AssertEqual(t, "sent before", u.runImport(expected.SessionFiles...).SentBefore, expected.Runs)
			testutil.AssertEqual(t, "metrics or content", len(u.backend.Metrics()) > 0 || u.backend.ReceivedText("CANARY"), false)
			testutil.AssertEqual(t, "runs in the window", len(u.listStoredRuns(store.Filter{})), 0)
			u.assertStateIsPrivate()
		})
	}
}

func TestImportPassesAccountingCases(t *testing.T) {
	var cases map[string]struct {
		Method, Path   string
		FirstLineCount int `json:"first_line_count"`
		Symlinks       map[string]string
		Expected       map[string]any
	}
	data, err := os.ReadFile(recordings.GetCasePath("expected.json"))
	testutil.RequireNoError(t, err)
	testutil.RequireNoError(t, json.Unmarshal(data, &cases))
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			u := newHealthyFixture(t)
			testutil.RequireNoError(t, os.CopyFS(filepath.Join(u.home, "cases"), os.DirFS(recordings.GetCasePath("."))))
			path := filepath.Join(u.home, "cases", name)
			for link, target := range c.Symlinks {
				testutil.RequireNoError(t, os.Symlink(target, filepath.Join(path, link)))
			}
			if c.Method == "grow" { // the file's times are old, so its run is not left for later
				whole, err := os.ReadFile(path)
				testutil.RequireNoError(t, err)
				u.writeFile("cases/"+name, bytes.Join(bytes.SplitAfter(whole, []byte("\n"))[:c.FirstLineCount], nil))
				testutil.AssertEqual(t, "requests in the first lines", u.runImport(path).Requests, 1)
				u.writeFile("cases/"+name, whole)
			}
			u.runImport(filepath.Join(path, c.Path))

			spans := getDistinctSpans(u.backend.All())
			spans.CheckTree(t)
			errorTypes := []any{}
			for _, span := range spans.Named("chat") {
				errorTypes = append(errorTypes, span.Attr["error.type"])
			}
			actual := map[string]any{
				"runs": float64(len(spans.Named("invoke_agent"))), "requests": float64(len(spans.Named("chat"))), "traces": float64(countTraces(spans)),
				"input": spans.Sum("gen_ai.usage.input_tokens"), "output": spans.Sum("gen_ai.usage.output_tokens"), "cost": spans.Sum("agent.cost.usd"),
				"errors": errorTypes, "zero_cost_spans": float64(len(spans.With("agent.cost.usd", 0.0))), "exit": 0.0,
			}
			for key, expected := range c.Expected {
				testutil.AssertEqual(t, key, actual[key], expected)
			}
			total := u.getUsageTotal()
			testutil.AssertEqual(t, "runs, requests, input tokens and cost in usage",
				[]any{float64(total.Runs), float64(total.Requests), float64(total.InputTokens), total.CostUSD},
				[]any{actual["runs"], actual["requests"], actual["input"], actual["cost"]})
		})
	}
}

// Each agent's recordings have their sessions in sessions/SCENARIO, and most have a stream.
func TestImportRecognizesEveryAgent(t *testing.T) {
	paths, _ := filepath.Glob(testutil.GetRepositoryPath("source/*/testdata/*/expected.json"))
	testutil.AssertEqual(t, "found the recordings", len(paths) >= 4, true)
	for _, path := range paths {
		var scenarios map[string]struct {
			VisibleTokens struct {
				Sessions struct{ Input, Output float64 }
			}
		}
		data, err := os.ReadFile(path)
		testutil.RequireNoError(t, err)
		testutil.RequireNoError(t, json.Unmarshal(data, &scenarios))
		directory := filepath.Dir(path)
		for name, scenario := range scenarios {
			t.Run(filepath.Base(directory)+"/"+name, func(t *testing.T) {
				t.Parallel()
				u, expected := newHealthyFixture(t), scenario.VisibleTokens.Sessions
				testutil.RequireNoError(t, os.CopyFS(filepath.Join(u.home, "sessions"), os.DirFS(filepath.Join(directory, "sessions", name))))
				u.runImport("sessions")
				spans, total := u.backend.All(), u.getUsageTotal()
				spans.CheckTree(t)
				testutil.AssertEqual(t, "input and output tokens in the backend and in usage",
					[]float64{spans.Sum("gen_ai.usage.input_tokens"), spans.Sum("gen_ai.usage.output_tokens"), float64(total.InputTokens), float64(total.OutputTokens)},
					[]float64{expected.Input, expected.Output, expected.Input, expected.Output})
				testutil.AssertEqual(t, "spans of a second import", u.runImport("sessions").Spans.Ended, 0)
				if stream := filepath.Join(directory, "streams", name+".jsonl"); fileExists(stream) {
					assertStreamAndSessionCountOnce(t, u, stream)
				}
				u.assertStateIsPrivate()
			})
		}
	}
}

func fileExists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// assertStreamAndSessionCountOnce imports the saved stream of the sessions that sessionFirst has imported, after and before them.
func assertStreamAndSessionCountOnce(t *testing.T, sessionFirst *cliFixture, stream string) {
	expected, streamFirst := sessionFirst.getUsageTotal().InputTokens, newHealthyFixture(t)
	testutil.AssertEqual(t, "input tokens sent from the stream", sessionFirst.runImport(stream).Usage.Input, 0)
	streamTokens := streamFirst.runImport(stream).Usage.Input
	sentTokens := streamTokens + streamFirst.runImport(filepath.Join(sessionFirst.home, "sessions")).Usage.Input
	testutil.AssertEqual(t, "input tokens sent with the stream first", sentTokens, max(expected, streamTokens))
	testutil.AssertEqual(t, "input tokens in usage", [2]int64{sessionFirst.getUsageTotal().InputTokens, streamFirst.getUsageTotal().InputTokens}, [2]int64{expected, expected})
}

func TestImportSendsOnlyNewRunsOfGrownSession(t *testing.T) {
	u, session := newHealthyFixture(t), readRecordedSession(t, "0.73.1/rpc-multi-prompt")
	secondPrompt := bytes.LastIndexByte(session[:bytes.Index(session, []byte("Second."))], '\n')
	testutil.AssertEqual(t, "at first", u.runImport(u.writeFile("s.jsonl", session[:secondPrompt+1])).Runs, 1)
	grown := u.runImport(u.writeFile("s.jsonl", session))
	testutil.AssertEqual(t, "new and skipped runs once grown", [2]int{grown.Runs, grown.SentBefore}, [2]int{2, 1})
	u.runSuccessfully(nil, "prune", "--all")
	testutil.AssertEqual(t, "skipped after the history is removed", u.runImport("s.jsonl").SentBefore, 3)
	testutil.AssertEqual(t, "to another destination", u.runImport("s.jsonl", "--endpoint", otlptest.Start(t, otlptest.Config{}).Addr).Runs, 3)
	testutil.AssertEqual(t, "with --force", u.runImport("s.jsonl", "--force").Runs, 3)
}

func TestImportDefersRecentIncompleteRun(t *testing.T) {
	u, run := newHealthyFixture(t), piRun{name: "a", start: time.Now(), requestCount: 2}
	path := u.writeFile("s.jsonl", []byte(formatPiHeader("s", "demo")+strings.Join(run.listEntries()[:2], "")))
	for range 2 {
		totals := u.runImport(path)
		testutil.AssertEqual(t, "sent and deferred runs", [2]int{totals.Runs, totals.InProgress}, [2]int{0, 1})
	}
	testutil.AssertEqual(t, "with --force", u.runImport(path, "--force").Runs, 1)
}

func TestImportCompletesGrownRunInItsTrace(t *testing.T) {
	u, run := newHealthyFixture(t), piRun{name: "a", start: time.Now().Add(-time.Hour), requestCount: 3}
	u.runImport(u.writeFile("s.jsonl", []byte(formatPiHeader("s", "demo")+strings.Join(run.listEntries()[:2], ""))))
	totals := u.runImport(u.writeFile("s.jsonl", []byte(formatPiHeader("s", "demo")+run.formatEntries())))
	testutil.AssertEqual(t, "new requests", totals.Requests, 2)
	testutil.AssertEqual(t, "request spans received", len(u.backend.All().Named("chat")), 3)
	spans := getDistinctSpans(u.backend.All())
	testutil.AssertEqual(t, "traces", countTraces(spans), 1)
	testutil.AssertEqual(t, "spans, and those that are still incomplete", [2]int{len(spans), len(spans.With("agent.outcome", "incomplete"))}, [2]int{9, 0})
}

func TestImportSkipsRunTracedLive(t *testing.T) {
	for _, name := range []string{"1.11.0/retry-ok", "1.11.0/rpc-compaction-manual", "0.73.1/tool-ok", "1.11.0/killed-mid-tool"} {
		u, recording := newHealthyFixture(t), recordings.Small(t, name)
		u.runSuccessfully(recording.Read(t), "pipe", "--history=false")
		testutil.AssertEqual(t, "spans imported after "+name, u.runImport(recording.SessionFiles[0], recording.Path).Spans.Ended, 0)
		total := u.getUsageTotal()
		testutil.AssertEqual(t, "runs and input tokens of "+name,
			[2]float64{float64(total.Runs), float64(total.InputTokens)}, [2]float64{float64(recording.Runs), recording.InputTokens()})
	}
}

func TestImportKeepsLiveIDsWithForceAndNewHeaders(t *testing.T) {
	const parentSpanID = "b7ad6b7169203331"
	u, path := newHealthyFixture(t), recordings.Small(t, "1.11.0/tool-ok").SessionFiles[0]
	u.withVariables("TRACEPARENT=00-0af7651916cd43dd8448eb211c80319c-"+parentSpanID+"-01").runSuccessfully(readOneRun(t), "pipe")
	liveCount := len(u.backend.All())
	testutil.AssertEqual(t, "runs with --force", u.runImport(path, "--force").Runs, 1)
	testutil.AssertEqual(t, "runs with new headers", u.runImport(path, "--headers=authorization=other").Runs, 1)
	spans := u.backend.All()
	testutil.AssertEqual(t, "received and distinct spans", [2]int{len(spans), len(getDistinctSpans(spans))}, [2]int{3 * liveCount, liveCount})
	for _, span := range spans.Named("invoke_agent") {
		testutil.AssertEqual(t, "parent of the run", span.Parent, parentSpanID)
	}
}

func TestImportSendsRunLostLiveOnce(t *testing.T) {
	for _, spoolFlag := range []string{"--spool=false", "--spool=true"} {
		u := newCLIFixture(t, otlptest.Config{Down: true}).withVariables("AGENTOTEL_DEADLINE=20s")
		u.runSuccessfully(readOneRun(t), "pipe", spoolFlag)
		u.backend.Listen()
		u.runImport(u.writeFile("s.jsonl", readRecordedSession(t, "1.11.0/tool-ok")))
		u.runSuccessfully(nil, "flush")
		spans := u.backend.All()
		spans.CheckTree(t)
		testutil.AssertEqual(t, "spans with "+spoolFlag, len(spans), 6)
		testutil.AssertEqual(t, "trace id", spans[0].Trace, u.listStoredRuns(store.Filter{})[0].TraceID)
	}
}

func TestImportWaitsForSlowBackend(t *testing.T) {
	u := newCLIFixture(t, otlptest.Config{Reply: func(request otlptest.Request) otlptest.Reply {
		return []otlptest.Reply{{}, {Wait: 10 * time.Millisecond}, {Code: codes.Unavailable}}[request.Number%3]
	}})
	stream := []byte(`{"type":"agent_start"}` + "\n" + `{"type":"message_end","message":{"role":"assistant","timestamp":1700000000000}}` + "\n")
	stream = append(stream, bytes.Repeat([]byte(`{"type":"tool_execution_end","toolName":"read","isError":false}`+"\n"), 40000)...)
	totals := u.runImport(u.writeFile("big.jsonl", stream))
	testutil.AssertEqual(t, "tool calls counted and received", [2]int{totals.ToolCalls, len(u.backend.All().Named("execute_tool"))}, [2]int{40000, 40000})
}

func TestImportResendsUndeliveredRun(t *testing.T) {
	newRefusal := func(status int) otlptest.Config {
		return otlptest.Config{Protocol: otlptest.HTTP, Reply: func(otlptest.Request) otlptest.Reply { return otlptest.Reply{Status: status} }}
	}
	for _, backend := range []otlptest.Config{{Down: true}, newRefusal(http.StatusUnauthorized), newRefusal(http.StatusBadRequest)} {
		u := newCLIFixture(t, backend)
		failed := u.run(nil, "import", "--wait=300ms", u.writeFile("s.jsonl", readOneRun(t)))
		testutil.AssertEqual(t, "status", failed.status, 1)
		testutil.AssertContains(t, failed.stdout, "0 of 6 delivered")
		if u.backend.SetReply(nil); backend.Down {
			u.backend.Listen()
		}
		testutil.AssertEqual(t, "runs", u.runImport("s.jsonl").Runs, 1)
	}
}

func TestImportReportsUnreadablePathsAndContinues(t *testing.T) {
	u := newHealthyFixture(t)
	u.writeFile("sessions/project/no-extension", readRecordedSession(t, "1.11.0/tool-ok"))
	u.writeFile("sessions/other.jsonl", []byte(`{"hello":1}`))
	u.writeFile("empty/notes.txt", nil)
	testutil.RequireNoError(t, os.Symlink("..", filepath.Join(u.home, "sessions/project/cycle")))
	testutil.RequireNoError(t, os.Symlink("missing", filepath.Join(u.home, "sessions/dangling")))
	result := u.run(nil, "import", "sessions", "empty", "missing.jsonl", u.writeFile("\x1b[2Jnamed.jsonl", []byte(`{"hello":1}`)))
	testutil.AssertEqual(t, "status", result.status, 1)
	testutil.AssertContains(t, result.stderr,
		" [2Jnamed.jsonl: not a session file or a saved stream of pi, claude-code", "missing.jsonl: no such file", "empty: contains no session", "3 of 4 files")
	testutil.AssertEqual(t, "spans", len(u.backend.Spans()), 6)
}

func TestImportWithoutPathReadsDefaultDirectories(t *testing.T) {
	u := newHealthyFixture(t)
	testutil.AssertEqual(t, "files without any agent", u.runImport("--dry-run").Files, 0)
	_, err := os.Stat(u.getStateDirectory())
	testutil.AssertEqual(t, "a dry run leaves no state", os.IsNotExist(err), true)
	u.writeFile(piSessionDirectory+"a.jsonl", readRecordedSession(t, "1.11.0/tool-ok"))
	testutil.RequireNoError(t, os.CopyFS(filepath.Join(u.home, ".claude"), os.DirFS(testutil.GetRepositoryPath("source/claudecode/testdata/2.1.359/sessions/one-tool"))))
	testutil.AssertEqual(t, "runs", u.runImport().Runs, 2)
	testutil.AssertEqual(t, "service names", u.backend.ReceivedText("service.name\x12\x04\n\x02pi") && u.backend.ReceivedText("service.name\x12\r\n\vclaude-code"), true)
}

// Version 1 wrote testdata/version1-sent, for a `pipe` of the first recording and an `import` of the second.
func TestImportSkipsRunsSentByVersion1(t *testing.T) {
	u := newHealthyFixture(t)
	testutil.RequireNoError(t, os.CopyFS(filepath.Join(u.getStateDirectory(), "sent"), os.DirFS("testdata/version1-sent")))
	// A manual compaction counts as sent if it is older than the log.
	logs, _ := filepath.Glob(filepath.Join(u.getStateDirectory(), "sent", "*"))
	testutil.RequireNoError(t, os.Chtimes(logs[0], time.Time{}, time.Date(2027, 1, 6, 0, 0, 0, 0, time.UTC)))
	for i, name := range []string{"1.11.0/rpc-compaction-manual", "0.73.1/rpc-multi-prompt", "1.11.0/tool-ok"} {
		u.writeFile(fmt.Sprint(piSessionDirectory, i, ".jsonl"), readRecordedSession(t, name))
	}
	for _, command := range [][]string{{"--version"}, {"usage"}, {"prune", "--usage-age=3000d"}} {
		u.runSuccessfully(nil, command...)
		totals := u.runImport("--dry-run", "--endpoint=http://127.0.0.1:14318", "--protocol=http/protobuf")
		testutil.AssertEqual(t, "new runs, skipped runs and new input tokens after "+command[0],
			[3]float64{float64(totals.Runs), float64(totals.SentBefore), float64(totals.Usage.Input)}, [3]float64{1, 6, recordings.Small(t, "1.11.0/tool-ok").InputTokens()})
	}
	testutil.AssertEqual(t, "runs for another destination", u.runImport().Runs, 7)
}
