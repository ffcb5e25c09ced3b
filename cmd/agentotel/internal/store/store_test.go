package store

import (
	"errors"
	"fmt"
	"strconv"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/agentotel/agentotel/buffer"
	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/internal/propertytest"
	"github.com/agentotel/agentotel/internal/testutil"
)

var testStart = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

func openTestStore(t testing.TB, directory string) *Store {
	s := New(directory)
	t.Cleanup(func() { testutil.RequireNoError(t, s.Close()) })
	return s
}

// newTestRun returns a run with one request for each number, which is also its count of input tokens and of minutes after the start.
func newTestRun(origin Origin, name string, requests ...int) *Run {
	run := &Run{Origin: origin, Service: "service", Source: "agent", Project: "project"}
	run.Key, run.SpanID = event.NewKey(name), event.NewKey(name, fmt.Sprint(origin)).SpanID()
	run.TraceID, run.SessionID, run.Start, run.Requests = event.NewKey(name, fmt.Sprint(origin)).String(), name, testStart, len(requests)
	for _, request := range requests {
		key, offset := event.NewKey(strconv.Itoa(request)), time.Duration(request)*time.Minute
		run.Duration, run.Records = max(run.Duration, offset), append(run.Records, Record{
			Key: key, SpanID: key.SpanID(), Time: testStart.Add(offset), Model: fmt.Sprint("model", request%2),
			Usage: event.Usage{Input: int64(request), CostUSD: 0.1}, CostSource: event.CostReported})
	}
	return run
}

func saveTestRun(t testing.TB, s *Store, run *Run) (saved Saved) {
	t.Helper()
	testutil.RequireNoError(t, s.Update(t.Context(), func(tx *Tx) (err error) {
		saved, err = tx.SaveRun(run)
		return err
	}))
	return saved
}

func getTestTotals(t testing.TB, s *Store, query UsageQuery) (sum Totals) {
	t.Helper()
	testutil.RequireNoError(t, s.View(t.Context(), func(tx *Tx) error {
		return tx.ScanUsage(query, func(_ Labels, totals Totals) { sum.Add(&totals) })
	}))
	sum.RoundCosts()
	return sum
}

func listTestSessions(t testing.TB, s *Store, filter Filter) (sessions []string) {
	t.Helper()
	testutil.RequireNoError(t, s.View(t.Context(), func(tx *Tx) error {
		runs, err := tx.ListRuns(filter)
		for _, run := range runs {
			sessions = append(sessions, run.SessionID)
		}
		return err
	}))
	return sessions
}

func TestEachRequestCountsOnceInAnyOrderOfSaves(t *testing.T) {
	s := openTestStore(t, t.TempDir())
	propertytest.Check(t, func(rt *rapid.T) {
		seen := map[int]bool{}
		testutil.RequireNoError(t, s.Update(t.Context(), func(tx *Tx) error {
			_, err := tx.execute("DELETE FROM runs; DELETE FROM request_owners; DELETE FROM usage_totals")
			return err
		}))
		for range rapid.IntRange(1, 8).Draw(rt, "save count") {
			requests := rapid.SliceOfN(rapid.IntRange(1, 6), 1, 4).Draw(rt, "requests")
			for i := range requests {
				requests[i] *= 7
				seen[requests[i]] = true
			}
			origin := rapid.SampledFrom([]Origin{OriginFile, OriginFile, OriginStream}).Draw(rt, "origin")
			saveTestRun(t, s, newTestRun(origin, rapid.SampledFrom([]string{"a", "b", "c"}).Draw(rt, "key"), requests...))
		}
		var expectedInput int64
		for request := range seen {
			expectedInput += int64(request)
		}
		summed, scanned := getTestTotals(t, s, UsageQuery{}), getTestTotals(t, s, UsageQuery{BySession: true})
		if summed != scanned || summed.Requests != int64(len(seen)) || summed.InputTokens != expectedInput {
			rt.Fatalf("usage_totals has %+v and the runs have %+v, expected requests %v", summed, scanned, seen)
		}
	})
}

func TestSessionFileReplacesStreamTotal(t *testing.T) {
	for _, streamOrigin := range []Origin{OriginStream, OriginFile} {
		for _, order := range [][2]int{{0, 1}, {1, 0}} {
			s, stream := openTestStore(t, t.TempDir()), newTestRun(streamOrigin, "session", 30)
			stream.Key, stream.Records[0].Kind, stream.FromSavedStream = event.NewKey("another key"), event.UsageOfRun, streamOrigin == OriginFile
			runs := []*Run{stream, newTestRun(OriginFile, "session", 10, 20)}
			saveTestRun(t, s, runs[order[0]])
			saved := saveTestRun(t, s, runs[order[1]])
			testutil.AssertEqual(t, "totals", getTestTotals(t, s, UsageQuery{}), Totals{Runs: 1, Requests: 2, InputTokens: 30, CostUSD: 0.2})
			testutil.AssertEqual(t, "has both forms", saved.Run.HasStreamTotal() && saved.Run.HasSessionFile(), true)
		}
	}
}

func TestStreamTotalMatchesFileRunByTokens(t *testing.T) {
	s, stream, file := openTestStore(t, t.TempDir()), newTestRun(OriginStream, "session", 30), newTestRun(OriginFile, "session", 10, 20)
	stream.Key, stream.Records[0].Kind, stream.Start = event.Key{}, event.UsageOfRun, testStart.AddDate(0, 0, 1)
	stream.Usage.Input, file.Usage.Input = 30, 30
	saveTestRun(t, s, stream)
	saveTestRun(t, s, file)
	testutil.AssertEqual(t, "totals", getTestTotals(t, s, UsageQuery{}), Totals{Runs: 1, Requests: 2, InputTokens: 30, CostUSD: 0.2})
}

func TestFailedRequestWithTwoKeysCountsOnce(t *testing.T) {
	for _, order := range [][]int{{0, 1, 1}, {1, 0, 1}} {
		s, runs := openTestStore(t, t.TempDir()), []*Run{newTestRun(OriginStream, "a", 1, 5), newTestRun(OriginFile, "b", 2, 5)}
		runs[0].SessionID, runs[0].Records[0].Usage, runs[1].Records[0].Usage = "", event.Usage{}, event.Usage{}
		for _, index := range order {
			saveTestRun(t, s, runs[index])
		}
		testutil.AssertEqual(t, "totals", getTestTotals(t, s, UsageQuery{}), Totals{Runs: 1, Requests: 2, InputTokens: 5, CostUSD: 0.1})
	}
}

func TestSmallerToolUsageAndLargerRequestUsageWin(t *testing.T) {
	for kind, expected := range map[event.UsageKind]int64{event.UsageOfTool: 5, event.UsageOfRequest: 50} {
		s := openTestStore(t, t.TempDir())
		for _, input := range []int64{20, 5, 50, 20} {
			run := newTestRun(OriginFile, "a", 1)
			run.Records[0].Kind, run.Records[0].Usage.Input = kind, input
			saveTestRun(t, s, run)
		}
		testutil.AssertEqual(t, "input tokens", getTestTotals(t, s, UsageQuery{}).InputTokens, expected)
	}
}

func TestListRunsAppliesFilter(t *testing.T) {
	s := openTestStore(t, t.TempDir())
	for name, change := range map[string]func(*Run){
		"1 file":       func(r *Run) { r.Origin = OriginFile },
		"2 failed":     func(r *Run) { r.Outcome = event.Error },
		"3 nested":     func(r *Run) { r.Nested = true },
		"4 other":      func(r *Run) { r.Service, r.Source, r.Project = "x", "y", "z" },
		"5 standalone": func(r *Run) { r.Standalone = true },
		"6 open":       func(r *Run) { r.Open, r.Outcome = true, event.Incomplete },
	} {
		run := newTestRun(OriginStream, name, int(name[0]-'0'))
		change(run)
		saveTestRun(t, s, run)
	}
	for _, test := range []struct {
		filter   Filter
		expected []string
	}{
		{Filter{}, []string{"6 open", "4 other", "3 nested", "2 failed"}},
		{Filter{Service: "service", Ended: true, TopLevel: true}, []string{"2 failed"}},
		{Filter{Source: "y", Project: "z"}, []string{"4 other"}},
		{Filter{Nested: true}, []string{"3 nested"}},
		{Filter{Open: true}, []string{"6 open"}},
		{Filter{SessionID: "2 failed"}, []string{"2 failed"}},
		{Filter{Outcomes: []event.Outcome{event.Error, event.Cancelled}}, []string{"2 failed"}},
		{Filter{Since: testStart.Add(2 * time.Minute), Until: testStart.Add(4 * time.Minute)}, []string{"3 nested", "2 failed"}},
		{Filter{WithStandalone: true, Ended: true, Limit: 2}, []string{"5 standalone", "4 other"}},
	} {
		testutil.AssertEqual(t, fmt.Sprintf("%+v", test.filter), listTestSessions(t, s, test.filter), test.expected)
	}
}

func TestOpenRunEndsWithItsOwner(t *testing.T) {
	directory := t.TempDir()
	owner, other, run := openTestStore(t, directory), openTestStore(t, directory), newTestRun(OriginStream, "a", 1)
	run.Open = true
	saveTestRun(t, owner, run)
	testutil.AssertEqual(t, "open runs", listTestSessions(t, other, Filter{Open: true}), []string{"a"})
	testutil.RequireNoError(t, owner.Close())
	testutil.AssertEqual(t, "open runs after Close", listTestSessions(t, other, Filter{Open: true}), nil)
	testutil.AssertEqual(t, "ended runs after Close", listTestSessions(t, other, Filter{Ended: true}), []string{"a"})
}

func TestFollowedRunIsClaimedOnce(t *testing.T) {
	directory := t.TempDir()
	isClaimed := func(name string, request int, final bool) (claimed bool) {
		run := newTestRun(OriginFile, name, request)
		run.Destination = "destination"
		testutil.RequireNoError(t, openTestStore(t, directory).Update(t.Context(), func(tx *Tx) error {
			stored, err := tx.SaveFollowedRun(run, final)
			claimed = stored != nil
			return err
		}))
		return claimed
	}
	testutil.AssertEqual(t, "claims of an open run, and two of the finished run",
		[]bool{isClaimed("a", 1, false), isClaimed("a", 1, true), isClaimed("a", 1, true)}, []bool{false, true, false})

	s := openTestStore(t, directory)
	saveTestRun(t, s, newTestRun(OriginStream, "streamed", 2))
	imported := saveTestRun(t, s, newTestRun(OriginFile, "imported", 3)).Run
	testutil.RequireNoError(t, s.Update(t.Context(), func(tx *Tx) error {
		return tx.AddDeliveredSpans("destination", []buffer.DeliveredSpan{{TraceID: imported.GetTraceID(), SpanID: imported.SpanID}})
	}))
	testutil.AssertEqual(t, "claims of a streamed and an imported run", []bool{isClaimed("streamed", 2, true), isClaimed("imported", 3, true)}, []bool{false, false})
}

func TestRecorderSplitsLongRunWithoutLoss(t *testing.T) {
	const requestCount = 2*maxRowItems + 10
	s, run := openTestStore(t, t.TempDir()), newTestRun(OriginStream, "a")
	var endedCount int
	s.OnSave = func(_ *Tx, ended []*Run) func() { return func() { endedCount += len(ended) } }
	writer := s.NewWriter(WriterConfig{})
	recorder := writer.NewRecorder("service", "agent", "project")
	for i := range requestCount {
		recorder.AddUsage(&run.RunSummary, &event.UsageRecord{Key: event.NewKey(strconv.Itoa(i)), Time: testStart})
	}
	recorder.EndRun(run.RunSummary)
	recorder.SetProgress(event.RunProgress{RunSummary: run.RunSummary, Step: "read before the end"})
	testutil.RequireNoError(t, writer.Close(t.Context()))
	testutil.AssertEqual(t, "totals", getTestTotals(t, s, UsageQuery{}), Totals{Runs: 1, Requests: requestCount})
	testutil.AssertEqual(t, "ended and open runs", [2]int{endedCount, len(listTestSessions(t, s, Filter{Open: true}))}, [2]int{1, 0})
}

func TestWriterCountsRunsThatFindNoRoom(t *testing.T) {
	const runCount = 20_000
	writer := openTestStore(t, "").NewWriter(WriterConfig{})
	recorder := writer.NewRecorder("service", "agent", "project")
	for range runCount {
		recorder.EndRun(event.RunSummary{})
	}
	testutil.AssertContains(t, writer.Close(t.Context()).Error(), "20,000 runs not recorded")
	testutil.AssertEqual(t, "the queue is bounded", len(writer.runs) < runCount, true)
}

func TestFullDiskRollsBack(t *testing.T) {
	s := openTestStore(t, t.TempDir())
	saveTestRun(t, s, newTestRun(OriginFile, "a", 1))
	err := s.Update(t.Context(), func(tx *Tx) error {
		_, limitErr := tx.execute("PRAGMA max_page_count = 1") // SQLite raises it to the current size
		_, saveErr := tx.SaveRun(newTestRun(OriginFile, "a", 1, 2))
		return errors.Join(limitErr, saveErr, tx.SetValue("large", make([]byte, 1<<20)))
	})
	testutil.AssertContains(t, fmt.Sprint(err), "full")
	testutil.AssertEqual(t, "requests", getTestTotals(t, s, UsageQuery{}).Requests, 1)
}

func TestNewerSchemaIsRefusedAndKept(t *testing.T) {
	directory := t.TempDir()
	testutil.RequireNoError(t, openTestStore(t, directory).Update(t.Context(), func(tx *Tx) error {
		_, err := tx.execute(fmt.Sprint("PRAGMA user_version = ", schemaVersion+1))
		return err
	}))
	for range 2 {
		testutil.AssertContains(t, fmt.Sprint(openTestStore(t, directory).View(t.Context(), nil)), "written by a newer agentotel")
	}
}

func TestValueUpdateIsAtomic(t *testing.T) {
	directory := t.TempDir() + "/100% new?#"
	var updating sync.WaitGroup
	for range 8 {
		s := openTestStore(t, directory)
		updating.Go(func() {
			testutil.AssertEqual(t, "error", fmt.Sprint(s.Update(t.Context(), func(tx *Tx) error {
				value, err := tx.GetValue("a/count")
				return errors.Join(err, tx.SetValue("a/count", append(value, '+')), tx.SetValue("b/count", []byte("b")))
			})), "<nil>")
		})
	}
	updating.Wait()
	testutil.RequireNoError(t, openTestStore(t, directory).View(t.Context(), func(tx *Tx) error {
		values, err := tx.ListValues("a/")
		testutil.AssertEqual(t, "values", values, map[string][]byte{"a/count": []byte("++++++++")})
		return err
	}))
}

func TestGetProjectName(t *testing.T) {
	for directory, expected := range map[string]string{"/home/me/shop/": "shop", `C:\Users\me\shop`: "shop", "/": "", "": ""} {
		testutil.AssertEqual(t, directory, GetProjectName(directory), expected)
	}
}

func FuzzDecodeRun(f *testing.F) {
	run := newTestRun(OriginStream, "a", 1, 2, 4)
	run.ToolCalls = []ToolCall{{Name: "bash", Start: testStart, Duration: time.Second}}
	f.Add(encode(run.codeSummary), encode(run.codeDetails))
	f.Fuzz(func(t *testing.T, summary, details []byte) {
		var first, second Run
		if decode(summary, first.codeSummary) != nil || decode(details, first.codeDetails) != nil {
			return
		}
		summary, details = encode(first.codeSummary), encode(first.codeDetails)
		testutil.RequireNoError(t, errors.Join(decode(summary, second.codeSummary), decode(details, second.codeDetails)))
		testutil.AssertEqual(t, "encodings", [][]byte{encode(second.codeSummary), encode(second.codeDetails)}, [][]byte{summary, details})
	})
}
