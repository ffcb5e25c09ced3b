package pi_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/internal/recordings"
	"github.com/agentotel/agentotel/internal/testutil"
	"github.com/agentotel/agentotel/pi"
	"github.com/agentotel/agentotel/source"
)

// readTree returns the runs of every session at or below root.
func readTree(t *testing.T, root string) (runs []*source.Run) {
	t.Helper()
	testutil.RequireNoError(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && (pi.Source{}).ClassifyFile(path, readFile(t, path)) == source.FileSession {
			fileRuns, _ := readRuns(t, path, "")
			runs = append(runs, fileRuns...)
		}
		return err
	}))
	return runs
}

// sumUsage counts each key once.
func sumUsage(events []event.Event) (total event.Usage, requestCount int) {
	seen := map[event.Key]bool{}
	for _, e := range events {
		if key := e.Request.Key; !key.IsZero() && !seen[key] {
			seen[key] = true
			if total.Add(e.Request.Usage); e.Type == event.MessageEnd {
				requestCount++
			}
		}
	}
	return total, requestCount
}

func TestCasesGiveTheirTotals(t *testing.T) {
	var cases map[string]struct {
		Expected struct {
			Runs, Requests int
			Input, Output  int64
			Cost           float64
			Errors         []string
		}
	}
	testutil.RequireNoError(t, json.Unmarshal(readFile(t, recordings.GetCasePath("expected.json")), &cases))
	for name, c := range cases {
		runs := readTree(t, recordings.GetCasePath(name))
		actual := c.Expected
		usage, requestCount := sumUsage(joinEvents(runs))
		if actual.Runs > 0 {
			actual.Runs, actual.Requests = len(listRunKeys(runs)), requestCount
		}
		if actual.Input > 0 {
			testutil.AssertEqual(t, name+": cost", usage.CostUSD, c.Expected.Cost)
			actual.Input, actual.Output = usage.Input, usage.Output
		}
		if actual.Errors != nil {
			actual.Errors = nil
			for _, e := range joinEvents(runs) {
				if e.Failure != event.NoFailure {
					actual.Errors = append(actual.Errors, e.Failure.String())
				}
			}
		}
		testutil.AssertEqual(t, name, actual, c.Expected)
	}
}

func formatUsage(inputTokens int) string {
	return fmt.Sprintf(`"usage":{"input":%d,"output":0,"cost":{"total":%d}}`, inputTokens, inputTokens)
}

const (
	sessionLine = `{"type":"session","id":"s"}`
	callMessage = `{"role":"assistant","content":[{"type":"toolCall","id":"c","name":"codemode"}],"model":"m","responseId":"r","stopReason":"toolUse","timestamp":1790000001000}`
)

func joinLines(lines ...string) []byte { return []byte(strings.Join(lines, "\n") + "\n") }

func formatEntry(message string) string {
	return `{"type":"message","id":"e","parentId":null,"timestamp":"2026-09-21T14:13:23Z","message":` + message + `}`
}

func formatNestedCallStream(text string) []byte {
	content := `"content":[{"type":"text","text":"` + text + `"}]`
	return joinLines(sessionLine, `{"type":"agent_start"}`, `{"type":"message_end","message":`+callMessage+`}`,
		`{"type":"tool_execution_start","toolCallId":"c","toolName":"codemode"}`,
		`{"type":"tool_execution_start","toolCallId":"c/1","toolName":"subagent","parentToolCallId":"c"}`,
		`{"type":"tool_execution_end","toolCallId":"c/1","toolName":"subagent","result":{`+formatUsage(20)+`,`+content+`},"isError":false,"parentToolCallId":"c"}`,
		`{"type":"tool_execution_end","toolCallId":"c","toolName":"codemode","result":{`+content+`,"details":{`+formatUsage(4000)+`},`+formatUsage(1)+`},"isError":false}`,
		`{"type":"message_end","message":{"role":"toolResult","toolCallId":"c",`+formatUsage(21)+`}}`)
}

func TestToolUsageIsEqualInStreamAndSessionFile(t *testing.T) {
	for _, text := range []string{"short", strings.Repeat("long ", 1000)} {
		events, _ := decodeStream(formatNestedCallStream(text), 4096)
		usage, _ := sumUsage(events)
		testutil.AssertEqual(t, "input tokens", usage.Input, 21)
		runs, _ := readRuns(t, writeTemporaryFile(t, joinLines(sessionLine, formatEntry(callMessage), formatEntry(
			`{"role":"toolResult","toolCallId":"c","toolName":"codemode","content":"`+text+`",`+formatUsage(21)+`,"isError":false,`+
				`"nestedCalls":{"calls":[{"id":"c/1","name":"subagent","status":"ok"}]}}`))), "")
		testutil.AssertEqual(t, "keys and usage", listKeys(joinEvents(runs)), listKeys(events))
	}
}

func TestChildrenOfExampleSubAgentToolCountOnlyInLiveStream(t *testing.T) {
	children := `{"usage":{"input":1,"cacheRead":2,"cost":0.5}},null,{"messages":[{` + formatUsage(4000) + `}],"usage":{"input":4,"cost":0.25}}`
	for name, c := range map[string]struct {
		requestAge time.Duration
		ownUsage   string
		expected   event.Usage
	}{
		"live":                     {expected: event.Usage{Input: 7, CacheRead: 2, CostUSD: 0.75}},
		"with usage of its own":    {ownUsage: "," + formatUsage(9), expected: event.Usage{Input: 9, CostUSD: 9}},
		"saved":                    {requestAge: time.Hour},
		"saved with a wrong clock": {requestAge: -time.Hour},
	} {
		var events eventList
		decoder := pi.NewDecoder(&events)
		call := strings.NewReplacer("codemode", "subagent", "1790000001000", fmt.Sprint(time.Now().Add(-c.requestAge).UnixMilli())).Replace(callMessage)
		_, err := decoder.Write(joinLines(sessionLine, `{"type":"agent_start"}`, `{"type":"message_end","message":`+call+`}`,
			`{"type":"tool_execution_start","toolCallId":"c","toolName":"subagent"}`,
			`{"type":"tool_execution_end","toolCallId":"c","toolName":"subagent","result":{"details":{"results":[`+children+`]}`+c.ownUsage+`},"isError":false}`))
		testutil.RequireNoError(t, err)
		usage, _ := sumUsage(events)
		testutil.AssertEqual(t, name, usage, c.expected)
	}
}

func TestSubAgentSessionIsMarkedIfItsCallReportsChildren(t *testing.T) {
	for details, expected := range map[string]bool{"": false, `"details":{"results":[{"usage":{"input":1000}}]},`: true} {
		root := t.TempDir()
		testutil.RequireNoError(t, os.CopyFS(root, os.DirFS(recordings.GetCasePath("subagent-artifacts"))))
		paths, _ := filepath.Glob(filepath.Join(root, "*.jsonl"))
		writeFile(t, paths[0], bytes.Replace(readFile(t, paths[0]), []byte(`"isError":false`), []byte(details+`"isError":false`), 1))
		runs := readTree(t, root)
		usage, _ := sumUsage(joinEvents(runs))
		testutil.AssertEqual(t, "input tokens", usage.Input, 3000)
		testutil.AssertEqual(t, "UsageReportedByCall", runs[1].UsageReportedByCall, expected)
	}
}

// subAgentSink reports the sub-agent of each call of the tool subagent as recorded.
type subAgentSink struct{ eventList }

func (s *subAgentSink) Record(e *event.Event) {
	if e.Type == event.ToolStart {
		copy(e.SpanID[:], e.Tool.Name)
	}
	s.eventList.Record(e)
}

func (*subAgentSink) IsSubAgentRecorded(toolSpanID [8]byte) bool {
	return string(toolSpanID[:]) == "subagent"
}

func TestRecordedSubAgentIsNotCountedOnItsCall(t *testing.T) {
	var sink subAgentSink
	_, err := pi.NewDecoder(&sink).Write(formatNestedCallStream("short"))
	testutil.RequireNoError(t, err)
	usage, _ := sumUsage(sink.eventList)
	testutil.AssertEqual(t, "input tokens", usage.Input, 1)
}

func TestSubAgentSessionReplacesUsageOfItsCall(t *testing.T) {
	root := t.TempDir()
	testutil.RequireNoError(t, os.CopyFS(root, os.DirFS(recordings.GetCasePath("subagent-artifacts"))))
	paths, _ := filepath.Glob(filepath.Join(root, "*.jsonl"))
	writeFile(t, paths[0], bytes.Replace(readFile(t, paths[0]), []byte(`"isError":false`), []byte(formatUsage(1000)+`,"isError":false`), 1))

	runs := readTree(t, root)
	usage, _ := sumUsage(joinEvents(runs))
	testutil.AssertEqual(t, "input tokens with the sub-agent's session", usage.Input, 3000)
	spans := traceFile(t, paths[0]).All()
	testutil.AssertEqual(t, "the sub-agent's parent span", spans.Named("invoke_agent")[1].Parent, spans.One(t, "execute_tool").ID)

	version, _ := pi.Source{}.StatSession(paths[0])
	testutil.RequireNoError(t, os.RemoveAll(strings.TrimSuffix(paths[0], ".jsonl")))
	if nextVersion, err := (pi.Source{}).StatSession(paths[0]); err != nil || nextVersion == version {
		t.Errorf("StatSession does not reflect the sub-agent's session: %v", err)
	}
	usage, requestCount := sumUsage(joinEvents(readTree(t, root)))
	testutil.AssertEqual(t, "input tokens and requests without it", fmt.Sprint(usage.Input, requestCount), "3000 2")
}

func TestBilledEntriesAreEqualInStreamAndSessionFile(t *testing.T) {
	stream := []string{sessionLine, `{"type":"agent_start"}`, `{"type":"message_end","message":` + callMessage + `}`}
	session := []string{sessionLine, formatEntry(callMessage)}
	for i, members := range []string{`"compaction","firstKeptEntryId":"e","tokensBefore":9`, `"branch_summary"`, `"usage","model":"other"`} {
		entry := fmt.Sprintf(`{"type":%s,"id":"%d","timestamp":"2026-09-21T14:13:24Z",%s}`, members, i, formatUsage(1<<i))
		stream, session = append(stream, `{"type":"entry_appended","entry":`+entry+`}`), append(session, entry)
	}
	events, _ := decodeStream(joinLines(stream...), 4096)
	backend, _ := traceStream(t, joinLines(stream...))
	testutil.AssertEqual(t, "cost in the stream", backend.All().Sum("agent.cost.usd"), 7)
	path := writeTemporaryFile(t, joinLines(session...))
	testutil.AssertEqual(t, "cost in the file", traceFile(t, path).All().Sum("agent.cost.usd"), 7)
	runs, _ := readRuns(t, path, "")
	listUsageKeys := func(events []event.Event) []string {
		return listKeys(slices.DeleteFunc(events, func(e event.Event) bool { return e.Type == event.ToolStart }))
	}
	testutil.AssertEqual(t, "keys and usage", listUsageKeys(joinEvents(runs)), listUsageKeys(events))
}
