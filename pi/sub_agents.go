package pi

import (
	"cmp"
	"context"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/source"
)

// Sub-agent extensions store the sessions that <time>_<id>.jsonl starts below the directory <time>_<id>.

// isSessionName reports whether name has the form <time>_<id>, which spares other paths a system call.
func isSessionName(name string) bool { return strings.Contains(name, "Z_") }

func isSubAgentFile(path string) bool {
	if !strings.HasSuffix(path, sessionExtension) {
		return false
	}
	for directory := filepath.Dir(path); directory != filepath.Dir(directory); directory = filepath.Dir(directory) {
		if isSessionName(filepath.Base(directory)) {
			if _, found := readSessionHeader(directory + sessionExtension); found {
				return true
			}
		}
	}
	return false
}

func listSubAgentFiles(path string) (paths []string) {
	directory, found := strings.CutSuffix(path, sessionExtension)
	if !found || !isSessionName(filepath.Base(directory)) {
		return nil
	}
	if _, err := os.Stat(directory); err != nil { // most sessions have no such directory
		return nil
	}
	_ = fs.WalkDir(os.DirFS(directory), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && strings.HasSuffix(name, sessionExtension) {
			paths = append(paths, filepath.Join(directory, name))
		}
		return nil
	})
	return paths
}

// readWithSubAgents reads all files whole and returns no cursor, since a sub-agent can outlast the run that started it.
func readWithSubAgents(ctx context.Context, request source.ReadRequest, paths []string, emit func(*source.Run) error) (total source.ReadResult, _ error) {
	var runs, subAgentRuns []*source.Run
	readInto := func(path string, destination *[]*source.Run) error {
		result, err := readFile(ctx, source.ReadRequest{Path: path, Captures: request.Captures}, path == request.Path, func(run *source.Run) error {
			*destination = append(*destination, run)
			return nil
		})
		total.Counts.Add(result.Counts)
		return err
	}
	if err := readInto(request.Path, &runs); err != nil {
		return total, err
	}
	for _, path := range paths {
		if _, isSession := readSessionHeader(path); isSession {
			if err := readInto(path, &subAgentRuns); err != nil {
				return total, err
			}
		}
	}
	// A sub-agent that was forked from its parent holds copies of the parent's runs.
	seen := map[event.Key]bool{}
	for _, run := range runs {
		seen[run.Key] = true
	}
	calls := listCalls(runs)
	for _, run := range subAgentRuns {
		if !seen[run.Key] {
			linkSubAgent(run, calls)
			seen[run.Key], runs = true, append(runs, run)
		}
	}
	for _, run := range runs {
		if err := emit(run); err != nil {
			return total, err
		}
	}
	return total, nil
}

// storedCall is a top-level tool call. end is nil if it has not ended.
type storedCall struct {
	run        *source.Run
	start, end *event.Event
	// resultTime is when the result was written, with those of its batch. The time of end can be earlier, since it is estimated.
	resultTime   time.Time
	reportsUsage bool
}

// addSubAgent makes run a child of the call, and removes the usage that the call reports for it.
func (c *storedCall) addSubAgent(run *source.Run) {
	run.Parent = source.Parent{Run: c.run.Key, Root: cmp.Or(c.run.Parent.Root, c.run.Key), Call: c.start.Tool.Key}
	run.UsageReportedByCall = c.reportsUsage || c.run.UsageReportedByCall
	if c.end != nil {
		c.end.Request = event.Request{Key: newToolUsageKey(c.start.Tool.Key)}
	}
}

func getTimeRange(run *source.Run) (start, end time.Time) {
	return run.Events[0].Time, run.Events[len(run.Events)-1].Time
}

func listCalls(runs []*source.Run) (calls []storedCall) {
	for _, run := range runs {
		turnStart := len(calls)
		for i := range run.Events {
			switch e := &run.Events[i]; {
			case e.Type == event.TurnStart:
				turnStart = len(calls)
			case e.Type == event.ToolStart && e.Tool.ParentCallID == "":
				calls = append(calls, storedCall{run: run, start: e})
			case e.Type == event.ToolEnd:
				batch := calls[turnStart:]
				if index := slices.IndexFunc(batch, func(call storedCall) bool { return call.end == nil && call.start.Tool.CallID == e.Tool.CallID }); index >= 0 {
					batch[index].end, batch[index].resultTime, batch[index].reportsUsage = e, e.Time, e.Request.Usage != event.Usage{}
				}
			case e.Type == event.MessageEnd && e.Role == event.RoleToolResult:
				for index := turnStart; index < len(calls); index++ {
					calls[index].resultTime = slices.MaxFunc([]time.Time{calls[index].resultTime, e.Time}, time.Time.Compare)
				}
			}
		}
	}
	return calls
}

// linkSubAgent adds run to the call during which it ran.
// The files do not name the call, so only the times link them.
func linkSubAgent(run *source.Run, calls []storedCall) {
	start, end := getTimeRange(run)
	var parent *storedCall
	for i := range calls {
		call := &calls[i]
		if start.Before(call.start.Time) || call.end != nil && call.resultTime.Before(end) || call.end == nil && call.run.Finished {
			continue
		}
		if parent == nil || compareCandidates(call, parent, end) < 0 {
			parent = call
		}
	}
	if parent != nil {
		parent.addSubAgent(run)
	}
}

// compareCandidates orders parallel calls: one that reports usage or is a sub-agent tool first, then the one that ended closest to subAgentEnd.
func compareCandidates(a, b *storedCall, subAgentEnd time.Time) int {
	getRank := func(call *storedCall) int {
		if call.end != nil && !call.end.Request.Key.IsZero() || builtInTools[call.start.Tool.Name] == event.CategoryAgent {
			return 0
		}
		return 1
	}
	getDelay := func(call *storedCall) time.Duration {
		if call.end == nil {
			return math.MaxInt64
		}
		return call.end.Time.Sub(subAgentEnd).Abs()
	}
	return cmp.Or(cmp.Compare(getRank(a), getRank(b)), cmp.Compare(getDelay(a), getDelay(b)))
}
