package codex

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/internal/jsonl"
	"github.com/agentotel/agentotel/internal/sessionfile"
	"github.com/agentotel/agentotel/source"
	"github.com/agentotel/agentotel/source/internal/linedecoder"
	"github.com/agentotel/agentotel/source/internal/runbuilder"
)

// maxCursorSubagents bounds the size of a cursor. The oldest sub-agents are left out.
const maxCursorSubagents = 64

// ReadSession implements [source.SessionSource].
func (Source) ReadSession(ctx context.Context, request source.ReadRequest, emit func(*source.Run) error) (source.ReadResult, error) {
	start, err := jsonl.ParseHeader(request.Path, source.HeaderBytes, getFirstObject)
	if err != nil {
		return source.ReadResult{}, err
	}
	if isStreamLine(start) {
		return readSavedStream(ctx, request, emit)
	}
	offset, state := sessionfile.ParseCursor[cursorState](request.Path, request.Cursor)
	reader := rolloutReader{captures: request.Captures, state: state}
	reader.header, _ = parseHeader(start)
	if err := reader.readFile(ctx, request.Path, offset); err != nil {
		return source.ReadResult{Counts: reader.counts}, err
	}
	// A fork's copies have the time of the fork, so the originals are preferred.
	if slices.ContainsFunc(reader.runs, isCopy) && (reader.header.parentThreadID != "" || findRelatedRollout(request.Path, reader.header.forkedFromID) != "") {
		reader.runs = slices.DeleteFunc(reader.runs, isCopy)
	}
	linker := subagentLinker{path: request.Path, captures: request.Captures, counts: reader.counts, visited: map[string]bool{reader.header.threadID: true}}
	readErr := linker.linkSubagents(ctx, reader.runs, state.SubagentIDs)
	result := source.ReadResult{Counts: linker.counts}
	if err := cmp.Or(emitRuns(reader.runs, &request, emit), readErr); err != nil {
		return result, err
	}
	result.Cursor = formatCursor(request.Path, reader.runs, state.SubagentIDs)
	return result, nil
}

// readSavedStream reads a thread from its rollout if that is on this machine, since the stream's first total can include earlier runs.
func readSavedStream(ctx context.Context, request source.ReadRequest, emit func(*source.Run) error) (source.ReadResult, error) {
	hasRollout := map[string]bool{}
	newHandler := func(sink source.Sink, _ time.Time) linedecoder.Handler { return newStreamReader(sink) }
	return linedecoder.ReadSavedStream(ctx, request, newHandler, func(run *source.Run) (err error) {
		if _, isKnown := hasRollout[run.SessionID]; !isKnown && request.Environment.Getenv != nil {
			path, findErr := Source{}.FindSession(request.Environment, run.SessionID)
			if hasRollout[run.SessionID] = findErr == nil; findErr == nil {
				_, err = Source{}.ReadSession(ctx, source.ReadRequest{Path: path, Captures: request.Captures}, emit)
			}
		}
		if hasRollout[run.SessionID] {
			return err
		}
		return emit(run)
	})
}

func isCopy(r *run) bool { return r.isCopy }

func emitRuns(runs []*run, request *source.ReadRequest, emit func(*source.Run) error) error {
	for _, r := range runs {
		if !r.hasPrompt {
			// A task without a prompt is /compact or a command that the user ran. Its end shows which.
			isCompaction := len(r.Compactions) == 1 && len(r.Requests) == 0
			if isFinished := r.Header.Finished || !r.End.IsZero(); !isFinished || len(r.Requests)+len(r.Compactions) == 0 {
				continue
			} else if isCompaction {
				r.Standalone, r.Compactions[0].Reason = true, event.CompactionManual
			}
		}
		if err := r.Emit(request, emit); err != nil {
			return err
		}
		if err := emitRuns(r.subagents, request, emit); err != nil {
			return err
		}
	}
	return nil
}

// formatCursor returns the cursor of the first run that can still grow.
func formatCursor(path string, runs []*run, subagentIDs []string) string {
	for i, r := range runs {
		if i == len(runs)-1 || r.hasOpenSubagent() {
			state := r.state
			state.SubagentIDs = subagentIDs[max(0, len(subagentIDs)-maxCursorSubagents):]
			return sessionfile.FormatCursor(path, r.offset, state)
		}
		subagentIDs = append(subagentIDs, slices.Sorted(maps.Keys(r.spawns))...)
	}
	return ""
}

func (r *run) hasOpenSubagent() bool {
	return slices.ContainsFunc(r.subagents, func(child *run) bool {
		return !child.Header.Finished && child.End.IsZero() || child.hasOpenSubagent()
	})
}

// subagentLinker reads the rollouts of the sub-agents of one session.
type subagentLinker struct {
	path     string
	captures event.ContentKind
	counts   source.Counts
	// visited has the threads that have been read, so that a cycle of ids ends.
	visited map[string]bool
}

// linkSubagents adds to parents the runs of the threads that they spawned, and those of
// the threads in earlierIDs that started during parents.
func (s *subagentLinker) linkSubagents(ctx context.Context, parents []*run, earlierIDs []string) (err error) {
	threadIDs := slices.Clone(earlierIDs)
	for _, parent := range parents {
		threadIDs = append(threadIDs, slices.Sorted(maps.Keys(parent.spawns))...)
	}
	for _, threadID := range threadIDs {
		path := findRelatedRollout(s.path, threadID)
		if path == "" || s.visited[threadID] {
			continue
		}
		s.visited[threadID] = true
		reader := rolloutReader{captures: s.captures}
		err = errors.Join(err, reader.readFile(ctx, path, 0))
		s.counts.Add(reader.counts)
		var children []*run
		for i, child := range slices.DeleteFunc(reader.runs, isCopy) {
			if parent, call := findCaller(parents, threadID, child, i == 0); call != nil {
				child.Header.Parent = source.Parent{Run: parent.Header.Key, Root: cmp.Or(parent.Header.Parent.Root, parent.Header.Key), Call: call.Tool.Key}
				child.Header.SessionID = parent.Header.SessionID
				child.Header.Finished = child.Header.Finished || parent.Header.Finished && parent.End.IsZero() // both were killed
				parent.subagents, children = append(parent.subagents, child), append(children, child)
			}
		}
		err = errors.Join(err, s.linkSubagents(ctx, children, nil))
	}
	return err
}

// findCaller returns the call that spawned the thread for its first run. For a later run, no line
// names the call, so it is the last one before the run's start that can send a sub-agent a message.
func findCaller(parents []*run, threadID string, child *run, isFirst bool) (*run, *runbuilder.Call) {
	for _, parent := range slices.Backward(parents) {
		call := parent.spawns[threadID]
		if !isFirst {
			_, call = parent.findCall(func(call *runbuilder.Call) bool {
				return builtInTools[call.Tool.Name] == event.CategoryAgent && call.Tool.Name != "wait_agent" && !call.Start.After(child.Start)
			})
		}
		if call != nil {
			return parent, call
		}
	}
	return nil, nil
}
