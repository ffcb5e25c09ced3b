package store

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/internal/propertytest"
	"github.com/agentotel/agentotel/internal/testutil"
)

// newFillerRuns returns enough unrelated runs for a segment. They end from 1,000 minutes after testStart.
func newFillerRuns(batchIndex int) (runs []*Run) {
	const runCount = 4
	for i := range runCount {
		requests := make([]int, minSegmentItems/2)
		for j := range requests {
			requests[j] = 1000 + (batchIndex*runCount+i)*len(requests) + j
		}
		runs = append(runs, newTestRun(OriginFile, fmt.Sprint("filler ", batchIndex, i), requests...))
	}
	return runs
}

func saveTestBatch(t testing.TB, s *Store, runs []*Run) (results []Saved) {
	t.Helper()
	testutil.RequireNoError(t, s.Update(t.Context(), func(tx *Tx) (err error) {
		results, err = tx.SaveRuns(runs)
		return err
	}))
	return results
}

func countRows(t testing.TB, s *Store, table string) (rowCount int) {
	t.Helper()
	testutil.RequireNoError(t, s.View(t.Context(), func(tx *Tx) error { return tx.scanRow("SELECT count(*) FROM "+table, nil, &rowCount) }))
	return rowCount
}

// describeStoredRuns returns a line for each run, wherever it is stored.
func describeStoredRuns(t testing.TB, s *Store) (lines []string) {
	t.Helper()
	testutil.RequireNoError(t, s.View(t.Context(), func(tx *Tx) error {
		return tx.forEachRunInPeriod(Period{}, func(run *Run) { lines = append(lines, describeRun(run)) })
	}))
	slices.Sort(lines)
	return lines
}

func describeRun(run *Run) string {
	var sum Totals
	run.forEachUsage(func(_ Labels, totals Totals) { sum.Add(&totals) })
	return fmt.Sprint(run.Key, run.SessionID, run.TraceID, run.Origin, run.Duplicate, sum.Runs, sum.Requests, sum.InputTokens)
}

// drawRun returns a file's, a sub-agent's, a stream's or a stream total's run, from few enough keys that many match.
func drawRun(rt *rapid.T) *Run {
	name := rapid.SampledFrom([]string{"a", "b", "c", "d", "e"})
	origin := rapid.SampledFrom([]Origin{OriginFile, OriginFile, OriginFile, OriginStream}).Draw(rt, "origin")
	run := newTestRun(origin, name.Draw(rt, "key"), rapid.SliceOfN(rapid.IntRange(1, 15), 0, 3).Draw(rt, "requests")...)
	run.SessionID = name.Draw(rt, "session")
	switch rapid.IntRange(0, 4).Draw(rt, "form") {
	case 0:
		if root := newTestRun(OriginFile, name.Draw(rt, "root")); origin == OriginFile {
			run.Key = event.NewKey("child", root.Key.String())
			run.RootKey, run.TraceID, run.Nested = root.Key, root.TraceID, true
		}
	case 1:
		run.Key, run.FromSavedStream = event.Key{}, origin == OriginFile
		for i := range run.Records {
			run.Records[i].Key, run.Records[i].Kind = event.Key{}, event.UsageOfRun
		}
	}
	return run
}

func TestSegmentsGiveTheSameResultsAsRows(t *testing.T) {
	withSegments, withRows := openTestStore(t, t.TempDir()), openTestStore(t, t.TempDir())
	propertytest.Check(t, func(rt *rapid.T) {
		for _, s := range []*Store{withSegments, withRows} {
			testutil.RequireNoError(t, s.Update(t.Context(), func(tx *Tx) error {
				_, err := tx.execute("DELETE FROM runs; DELETE FROM run_segments; DELETE FROM request_owners; DELETE FROM usage_totals")
				return err
			}))
		}
		fillerLines := map[string]bool{}
		for batchIndex := range rapid.IntRange(1, 3).Draw(rt, "batch count") {
			runs, fillers := rapid.SliceOfN(rapid.Custom(drawRun), 1, 4).Draw(rt, "runs"), newFillerRuns(batchIndex)
			actual := saveTestBatch(t, withSegments, slices.Concat(runs, fillers))
			for i, run := range runs {
				expected := saveTestRun(t, withRows, run)
				if describeRun(actual[i].Run) != describeRun(expected.Run) || actual[i].Copy != expected.Copy || len(actual[i].Sharing) != len(expected.Sharing) {
					rt.Fatalf("run %d was saved as %s, expected %s", i, describeRun(actual[i].Run), describeRun(expected.Run))
				}
			}
			for _, run := range fillers {
				fillerLines[describeRun(run)] = true
			}
		}
		expected := slices.Sorted(slices.Values(slices.AppendSeq(describeStoredRuns(t, withRows), maps.Keys(fillerLines))))
		if actual := describeStoredRuns(t, withSegments); !slices.Equal(actual, expected) || countRows(t, withSegments, "run_segments") == 0 {
			rt.Fatalf("the stored runs are %q, expected %q and a segment", actual, expected)
		}
		if summed, scanned := getTestTotals(t, withSegments, UsageQuery{}), getTestTotals(t, withSegments, UsageQuery{BySession: true}); summed != scanned {
			rt.Fatalf("usage_totals has %+v and the runs have %+v", summed, scanned)
		}
	})
}

func TestPruneRemovesRunsFromSegments(t *testing.T) {
	s, runs := openTestStore(t, t.TempDir()), newFillerRuns(0)
	saveTestBatch(t, s, runs)
	testutil.AssertEqual(t, "segments and rows", [2]int{countRows(t, s, "run_segments"), countRows(t, s, "runs")}, [2]int{1, 0})
	for i, run := range runs {
		prunedCount, err := s.Prune(t.Context(), time.Since(run.End().Add(time.Hour)))
		testutil.RequireNoError(t, err)
		expected := int64(len(runs) - 1 - i)
		testutil.AssertEqual(t, "pruned and remaining runs",
			[3]int64{int64(prunedCount), getTestTotals(t, s, UsageQuery{}).Runs, getTestTotals(t, s, UsageQuery{BySession: true}).Runs}, [3]int64{1, expected, expected})
	}
}

func TestStoreWithoutSegmentsGainsTheTable(t *testing.T) {
	directory := t.TempDir()
	older := openTestStore(t, directory)
	saveTestRun(t, older, newTestRun(OriginFile, "a", 1))
	testutil.RequireNoError(t, older.Update(t.Context(), func(tx *Tx) error {
		_, err := tx.execute("DROP TABLE run_segments; PRAGMA user_version = 1")
		return err
	}))
	testutil.AssertEqual(t, "requests", getTestTotals(t, openTestStore(t, directory), UsageQuery{BySession: true}).Requests, 1)
}
