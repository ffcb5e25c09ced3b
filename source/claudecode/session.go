package claudecode

import (
	"cmp"
	"context"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/internal/sessionfile"
	"github.com/agentotel/agentotel/source"
	"github.com/agentotel/agentotel/source/internal/linedecoder"
	"github.com/agentotel/agentotel/source/internal/runbuilder"
)

// cursorState is what is known of the lines before a run.
type cursorState struct {
	// Recorded is the usage that has been emitted or was inherited from a fork's origin.
	Recorded usageByModel `json:"recorded"`
	// LacksBaseline says that the session is a fork, and no total has yet shown what it inherited.
	LacksBaseline bool `json:"lacks_baseline,omitzero"`
}

// ReadSession implements [source.SessionSource].
func (Source) ReadSession(ctx context.Context, request source.ReadRequest, emit func(*source.Run) error) (source.ReadResult, error) {
	offset, state := sessionfile.ParseCursor[cursorState](request.Path, request.Cursor)
	isOrphan := isSubagentFileName(filepath.Base(request.Path))
	reader := newTranscriptReader(request.Captures)
	defer reader.close()
	main := reader.newThread(isOrphan)
	err := reader.readFile(ctx, request.Path, offset, main)
	if reader.isStream {
		return linedecoder.ReadSavedStream(ctx, request, newSavedStreamReader, emit)
	} else if err = cmp.Or(err, reader.checkFormat()); err != nil {
		return source.ReadResult{Counts: reader.counts}, err
	}
	writer := sessionWriter{request: request, emit: emit, state: state}
	if writer.state.Recorded == nil {
		writer.state.Recorded = usageByModel{}
	}
	if main.isWarmup {
		writer.writeSideRequests(main.runs...)
		return source.ReadResult{Counts: reader.counts}, writer.err
	}
	var since time.Time
	if offset > 0 && len(main.runs) > 0 {
		since = main.runs[0].Start
	}
	children, readErr := reader.readSubagents(ctx, findSubagentFiles(request.Path, main), since)
	result := source.ReadResult{Counts: reader.counts}
	cursor := writer.writeSession(main, linkSubagents(main, children), offset == 0)
	if err := cmp.Or(readErr, writer.err); err != nil {
		return result, err
	}
	if !isOrphan { // the key of a sub-agent's run depends on the runs before it
		result.Cursor = cursor
	}
	return result, nil
}

// sessionWriter emits runs, and the usage that only a running total shows.
type sessionWriter struct {
	request source.ReadRequest
	emit    func(*source.Run) error
	state   cursorState
	// err is the first error of emit.
	err error
}

// writeSession returns the cursor of the first run that can still grow.
func (w *sessionWriter) writeSession(main *thread, unlinked []subagentRun, isWholeFile bool) (cursor string) {
	if isWholeFile {
		w.readBaseline(main)
	}
	if len(main.runs) > 0 {
		main.preamble.Header = main.runs[0].Header
	}
	w.writeCompactions(&main.preamble)
	hasCursor := false
	for i, r := range main.runs {
		isLast := i == len(main.runs)-1
		if !hasCursor && (isLast || r.hasOpenSubagent()) {
			// Only the first run's responses show whether the session is a fork, so the lines before it are read again.
			if hasCursor = true; i > 0 || !isWholeFile {
				cursor = sessionfile.FormatCursor(w.request.Path, r.offset, w.state)
			}
		}
		for ; len(unlinked) > 0 && (isLast || unlinked[0].Start.Before(main.runs[i+1].Start)); unlinked = unlinked[1:] {
			// A sub-agent's file can be written before the line of its call.
			if child := unlinked[0]; child.callID != "" && isLast && r.End.IsZero() && child.Start.After(r.Start) {
				w.recordUsage(child.run)
			} else {
				w.writeSideRequests(child.run)
			}
		}
		// A fork's copy lacks the failed attempts and the start times, so the original is preferred.
		if isSafeID(r.originSessionID) && isFile(filepath.Join(filepath.Dir(w.request.Path), r.originSessionID+".jsonl")) {
			continue
		}
		if main.isSubagent {
			r.Header.Agent = main.agentType
		}
		r.Header.SessionID = cmp.Or(r.originSessionID, r.Header.SessionID)
		w.writeRun(r, r.originSessionID != "")
		w.writeCompactions(r)
		w.writeTotals(r)
	}
	for _, child := range unlinked {
		w.writeSideRequests(child.run)
	}
	return cursor
}

// readBaseline starts a fork's account at the total that it inherited. In another session, a total before the first run is its own.
func (w *sessionWriter) readBaseline(main *thread) {
	isFork := len(main.preamble.compactions) > 0 || slices.ContainsFunc(main.runs, func(r *run) bool { return r.originSessionID != "" })
	if totals := main.preamble.totals; isFork && len(totals) > 0 {
		w.state.Recorded = maps.Clone(totals[len(totals)-1].usage)
	} else {
		w.state.LacksBaseline = isFork
	}
}

func (r *run) hasOpenSubagent() bool {
	return slices.ContainsFunc(r.subagents, func(child *run) bool {
		return !child.Header.Finished && child.End.IsZero() || child.hasOpenSubagent()
	})
}

// getStandaloneHeader returns the header of a span outside any run, in the session of neighbor.
func getStandaloneHeader(key event.Key, neighbor *run) source.Run {
	return source.Run{Key: key, SessionID: neighbor.Header.SessionID, WorkingDirectory: neighbor.Header.WorkingDirectory}
}

func (w *sessionWriter) write(r *runbuilder.Run) {
	if w.err == nil {
		r.Header.WorkingDirectory = getProjectDirectory(w.request.Path, r.Header.WorkingDirectory)
		w.err = r.Emit(&w.request, w.emit)
	}
}

// writeRun emits r and its sub-agents. The usage of a copy is already in the baseline.
func (w *sessionWriter) writeRun(r *run, isCopy bool) {
	w.write(&r.Run)
	if !isCopy {
		w.recordUsage(r)
	}
	for _, child := range r.subagents {
		w.writeRun(child, isCopy)
	}
}

func (w *sessionWriter) recordUsage(r *run) {
	for _, request := range r.Requests {
		w.state.Recorded.add(request.Details.ResponseModel, request.Details.Usage)
	}
}

// writeSideRequests emits each response of runs, which no prompt or call started, as a span of its own.
func (w *sessionWriter) writeSideRequests(runs ...*run) {
	for _, r := range runs {
		w.recordUsage(r)
		for _, request := range r.Requests {
			if details := request.Details; details.Usage != (event.Usage{}) {
				w.write(&runbuilder.Run{Header: getStandaloneHeader(details.Key, r), Start: request.End, SideRequests: []event.Request{details}, Standalone: true})
			}
		}
	}
}

func (w *sessionWriter) writeCompactions(r *run) {
	for _, compaction := range r.compactions {
		w.write(&runbuilder.Run{Header: getStandaloneHeader(compaction.Details.Key, r), Compactions: []*runbuilder.Compaction{compaction}, Standalone: true})
	}
}

// writeTotals emits the usage that the totals after the start of r have beyond all that has been emitted. It is a span
// of its own, because a total is written when the process exits, long after the run's span has been exported.
func (w *sessionWriter) writeTotals(r *run) {
	for _, total := range r.totals {
		sum := total.usage.getSum()
		if w.state.LacksBaseline {
			w.state = cursorState{Recorded: maps.Clone(total.usage)}
		}
		// Output without input is Claude Code's estimate for a response that was cut off.
		if sum.Input <= w.state.Recorded.getSum().Input {
			continue
		}
		for _, item := range total.usage.listExcess(w.state.Recorded, total.sessionID, sum) {
			w.state.Recorded.add(item.Model, item.Usage)
			w.write(&runbuilder.Run{Header: getStandaloneHeader(item.Key, r), Start: total.time, Totals: []event.Request{item}, Standalone: true})
		}
	}
}
