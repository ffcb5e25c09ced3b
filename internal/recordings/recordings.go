// Package recordings finds streams and session files of real pi, with their
// expected totals. Only tests import it.
//
// A small set, with pi's own prompt text removed, is in testdata. A further set in
// the same layout is used too if AGENTOTEL_TEST_RECORDINGS names its directory.
package recordings

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/agentotel/agentotel/internal/testutil"
)

// Tokens are as pi counts them: Input leaves out the cache.
type Tokens struct{ Input, Output, CacheRead, CacheWrite float64 }

// Recording is one stream, and what the scripted model and the scenario say it holds.
type Recording struct {
	Name, Path string `json:"-"`

	PiVersion, Mode                         string
	Lines                                   int64
	Runs, AgentStarts, Turns, ModelRequests int
	ToolCalls, ToolErrors, UnfinishedTools  int
	NestedToolCalls, NestedToolErrors       int
	ToolCallsByName                         map[string]int
	Retries, Compactions, FailedCompactions int
	CompactionReasons                       []string
	Tokens, CompactionTokens                Tokens
	Cost, CompactionCost                    float64
	SessionFiles                            []string
	RunEnds                                 []RunEnd
}

// RunEnd is how one run ended.
type RunEnd struct {
	LastStopReason, FinalBoundary string
	Aborted                       bool
}

// Outcome returns the agent.outcome that the ending stands for.
func (e RunEnd) Outcome() string {
	switch {
	case e.Aborted:
		return "cancelled"
	case e.LastStopReason == "error", e.LastStopReason == "length":
		return "error"
	case e.FinalBoundary == "none":
		return "incomplete"
	}
	return "ok"
}

// InputTokens returns all input tokens: cached ones and those of compactions too.
func (r Recording) InputTokens() float64 {
	t, c := r.Tokens, r.CompactionTokens
	return t.Input + t.CacheRead + t.CacheWrite + c.Input + c.CacheRead + c.CacheWrite
}

// Read returns the stream.
func (r Recording) Read(t testing.TB) []byte {
	t.Helper()
	data, err := os.ReadFile(r.Path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// All returns every recording that is available.
func All(t testing.TB) []Recording {
	t.Helper()
	recordings := loadRecordings(t, "small", getTestdataDirectory())
	if directory := os.Getenv("AGENTOTEL_TEST_RECORDINGS"); directory != "" {
		recordings = append(recordings, loadRecordings(t, "full", directory)...)
	}
	return recordings
}

// Small returns one of the set in testdata, by a name such as "1.11.0/tool-ok".
func Small(t testing.TB, name string) Recording {
	t.Helper()
	for _, recording := range loadRecordings(t, "small", getTestdataDirectory()) {
		if recording.Name == "small/"+name+".jsonl" {
			return recording
		}
	}
	t.Fatalf("no recording %s", name)
	return Recording{}
}

func getTestdataDirectory() string { return testutil.GetRepositoryPath("internal/recordings/testdata") }

func loadRecordings(t testing.TB, set, directory string) (recordings []Recording) {
	data, err := os.ReadFile(filepath.Join(directory, "expected.json"))
	var byName map[string]Recording
	if err == nil {
		err = json.Unmarshal(data, &byName)
	}
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		recording := byName[name]
		recording.Name, recording.Path = set+"/"+name, filepath.Join(directory, name)
		for i, file := range recording.SessionFiles {
			recording.SessionFiles[i] = filepath.Join(directory, file)
		}
		recordings = append(recordings, recording)
	}
	return recordings
}

// GetCasePath returns the path of a file or directory among the inputs that were written after
// public bug reports. "expected.json" has their totals, and says how to import each.
func GetCasePath(name string) string { return filepath.Join(getTestdataDirectory(), "cases", name) }
