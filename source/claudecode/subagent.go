package claudecode

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/internal/jsonl"
	"github.com/agentotel/agentotel/source"
)

// maxMetadataBytes is how much of a .meta.json is read. It has a few short members.
const maxMetadataBytes = 4 << 10

// subagentRun is one run of a sub-agent. A later message to the sub-agent starts another.
type subagentRun struct {
	*run
	thread *thread
	// callID is the call that started the run, if the sub-agent's .meta.json names it.
	callID string
	// isAgent is false for Claude Code's own side requests, which it stores as sub-agents without a .meta.json.
	isAgent bool
}

// listSubagentFiles returns the files of the sub-agents of the transcript at path.
func listSubagentFiles(path string) (paths []string) {
	directory := strings.TrimSuffix(path, filepath.Ext(path)) + string(filepath.Separator) + "subagents"
	_ = filepath.WalkDir(directory, func(path string, entry fs.DirEntry, err error) error { // most sessions have no such directory
		if err == nil && !entry.IsDir() && isSubagentFileName(entry.Name()) {
			paths = append(paths, path)
		}
		return nil
	})
	return paths
}

func isSubagentFileName(name string) bool {
	return strings.HasPrefix(name, "agent-") && strings.HasSuffix(name, ".jsonl")
}

// findSubagentFiles adds to listSubagentFiles those that only the calls of main locate: the
// files of version 2.0, which are beside the transcript, and those of the session that a fork copied.
func findSubagentFiles(path string, main *thread) []string {
	paths, directory := listSubagentFiles(path), filepath.Dir(path)
	for _, parent := range main.runs {
		for _, c := range parent.calls {
			if !isSafeID(c.agentID) {
				continue
			}
			name := "agent-" + c.agentID + ".jsonl"
			if slices.ContainsFunc(paths, func(path string) bool { return filepath.Base(path) == name }) {
				continue
			}
			if sessionID := cmp.Or(parent.originSessionID, parent.Header.SessionID); isSafeID(sessionID) && isFile(filepath.Join(directory, sessionID, "subagents", name)) {
				paths = append(paths, filepath.Join(directory, sessionID, "subagents", name))
			} else if isFile(filepath.Join(directory, name)) {
				paths = append(paths, filepath.Join(directory, name))
			}
		}
	}
	return paths
}

// readSubagents returns the runs in the files at paths and in the main file's sidechains that start at since or later.
func (r *transcriptReader) readSubagents(ctx context.Context, paths []string, since time.Time) (runs []subagentRun, err error) {
	for _, t := range r.sidechains {
		runs = appendSubagentRuns(runs, t, "", true)
	}
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil && info.ModTime().Before(since.Add(-time.Minute)) {
			continue
		}
		t := r.newThread(true)
		if readErr := r.readFile(ctx, path, 0, t); !errors.Is(readErr, fs.ErrNotExist) {
			err = errors.Join(err, readErr)
		}
		metadata, _ := jsonl.ReadHeader(strings.TrimSuffix(path, ".jsonl")+".meta.json", maxMetadataBytes) // older versions write none
		t.agentType = cmp.Or(gjson.GetBytes(metadata, "agentType").Str, t.agentType)
		runs = appendSubagentRuns(runs, t, gjson.GetBytes(metadata, "toolUseId").Str, len(metadata) > 0)
	}
	runs = slices.DeleteFunc(runs, func(s subagentRun) bool { return s.Start.Before(since) })
	slices.SortStableFunc(runs, func(a, b subagentRun) int { return a.Start.Compare(b.Start) })
	return runs, err
}

func appendSubagentRuns(runs []subagentRun, t *thread, callID string, isAgent bool) []subagentRun {
	for _, child := range t.runs {
		runs, callID = append(runs, subagentRun{child, t, callID, isAgent}), ""
	}
	return runs
}

// linkSubagents puts each of children, which are in the order of their starts, under
// the call that started it. It returns those that no call of main or of another child started.
func linkSubagents(main *thread, children []subagentRun) (unlinked []subagentRun) {
	if len(children) == 0 {
		return nil
	}
	var calls []*call
	for _, parent := range main.runs {
		calls = append(calls, parent.calls...)
	}
	for _, child := range children {
		c := child.findCall(calls)
		if c == nil {
			unlinked = append(unlinked, child)
			continue
		}
		parent, header := c.run, &child.Header
		header.Parent = source.Parent{Run: parent.Header.Key, Root: cmp.Or(parent.Header.Parent.Root, parent.Header.Key), Call: c.Tool.Key}
		header.SessionID, header.Agent = parent.Header.SessionID, cmp.Or(child.thread.agentType, c.agentType)
		wasKilled := parent.Header.Finished && c.End.IsZero()
		header.Finished = header.Finished || wasKilled || !c.End.IsZero() && !c.isBackground && !c.End.Before(child.Start)
		if child.End.IsZero() && c.Aborted {
			child.End, child.Aborted = c.End, true
		}
		if count := len(child.Requests); count > 0 && child.Requests[count-1].Details.Usage.Input == c.finalUsage.Input {
			last := &child.Requests[count-1].Details
			last.Usage = mergeUsage(last.Usage, c.finalUsage)
		}
		c.hasSubagent, parent.subagents, calls = true, append(parent.subagents, child.run), append(calls, child.calls...)
	}
	return unlinked
}

// findCall returns the call with the best evidence that it started s, or nil.
// Without an id, which a killed process or an older version does not record, the evidence is time.
func (s subagentRun) findCall(calls []*call) (best *call) {
	bestRank := 0
	for _, c := range calls {
		hasStarted, isAgentCall := !c.Start.After(s.Start), builtInTools[c.Tool.Name] == event.CategoryAgent
		isOpen := hasStarted && (c.End.IsZero() || !c.End.Before(s.Start))
		rank := 0
		switch {
		case s.callID != "":
			if c.Tool.CallID == s.callID && (hasStarted || best == nil) {
				rank = 4
			}
		case c.agentID != "" && c.agentID == s.thread.agentID && !c.hasSubagent:
			rank = 3
		case isOpen && (isAgentCall || c.Tool.Name == "Skill") && c.agentID == "" && !c.hasSubagent:
			rank = 2
		case hasStarted && isAgentCall && s.isAgent:
			rank = 1
		}
		// Parallel calls start their sub-agents in order. Otherwise the latest call is the best.
		if rank > bestRank || rank == bestRank && (rank == 1 || rank == 4) {
			best, bestRank = c, rank
		}
	}
	return best
}
