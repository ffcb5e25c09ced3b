package pi

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/internal/jsonl"
	"github.com/agentotel/agentotel/internal/sessionfile"
	"github.com/agentotel/agentotel/source"
)

const sessionExtension = ".jsonl"

// ErrNotPi means that a file has no line that pi would write.
var ErrNotPi = errors.New("neither a pi session file nor a saved pi stream, which have one of pi's JSON objects on each line")

// fileReaderPool spares each of a scan's many short sessions the allocation of a reader, whose buffers grow to the size of the longest run.
var fileReaderPool = sync.Pool{New: func() any { return new(fileReader) }}

// ListSessionDirectories implements [source.SessionSource]. pi uses the first that is configured; earlier sessions stay in the others.
func (Source) ListSessionDirectories(environment source.Environment) (directories []string) {
	candidates := []string{environment.Getenv("PI_CODING_AGENT_SESSION_DIR")}
	if agentDirectory, err := getAgentDirectory(environment); err == nil {
		settings, _ := jsonl.ReadHeader(filepath.Join(agentDirectory, "settings.json"), maxSettingsBytes) // the file is optional
		candidates = append(candidates, gjson.GetBytes(settings, "sessionDir").Str, filepath.Join(agentDirectory, "sessions"))
	}
	for _, candidate := range candidates {
		// A relative directory depends on where pi was started.
		if directory, _ := expandHome(environment, candidate); filepath.IsAbs(directory) && !slices.Contains(directories, directory) {
			directories = append(directories, directory)
		}
	}
	return directories
}

// ClassifyFile implements [source.SessionSource].
func (Source) ClassifyFile(path string, header []byte) source.FileKind {
	for line := range bytes.Lines(header) {
		if line = bytes.TrimSpace(line); !bytes.HasPrefix(line, []byte("{")) { // a saved stream can begin with log lines
			continue
		}
		text := string(line)
		switch lineType := jsonl.GetType(text); {
		case lineType == "session" && isSubAgentFile(path):
			return source.FileAuxiliary
		case isStreamType(lineType), lineType == "message" && gjson.Get(text, "parentId").Exists() && gjson.Get(text, "message.role").Exists():
			return source.FileSession
		}
		break
	}
	return source.FileUnknown
}

// StatSession implements [source.SessionSource].
func (Source) StatSession(path string) (string, error) {
	return sessionfile.GetVersion(path, listSubAgentFiles(path)...)
}

// ReadSession implements [source.SessionSource]. It also reads a saved stream, for which it returns no cursor.
func (Source) ReadSession(ctx context.Context, request source.ReadRequest, emit func(*source.Run) error) (source.ReadResult, error) {
	search := subAgentSearch{ctx: ctx, request: request, emit: emit}
	if paths := listSubAgentFiles(request.Path); len(paths) > 0 {
		return readWithSubAgents(ctx, request, paths, search.emitWithSubAgents)
	}
	return readFile(ctx, request, false, search.emitWithSubAgents)
}

// cursorState is what the lines before a cursor mean for those after it, apart from the header.
type cursorState struct {
	Tools []string `json:"tools,omitempty"`
}

func readFile(ctx context.Context, request source.ReadRequest, hasSubAgentFiles bool, emit func(*source.Run) error) (source.ReadResult, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	reader := fileReaderPool.Get().(*fileReader)
	defer fileReaderPool.Put(reader)
	reader.reset(request, func(run *source.Run) {
		if !request.BorrowEvents {
			run.Events = slices.Clone(run.Events)
		}
		if ctx.Err() == nil {
			if err := emit(run); err != nil {
				cancel(err)
			}
		}
	})
	reader.entries.hasSubAgentFiles = hasSubAgentFiles
	err := reader.splitter.ReadFile(ctx, request.Path)
	if err == nil {
		reader.entries.finishRun()
		reader.collector.emitRun(reader.collector.hasEnded() && !reader.entries.isRetryPossible())
	}
	result := source.ReadResult{Counts: reader.Counts()}
	if err = cmp.Or(context.Cause(ctx), err); err != nil {
		return result, err
	}
	if !reader.emitted && result.Counts.Lines > 0 && result.Counts.Lines == result.Counts.Unknown+result.Counts.Malformed {
		return result, ErrNotPi
	}
	result.Cursor = sessionfile.FormatCursor(request.Path, reader.cursorOffset, reader.cursorState)
	return result, nil
}

// fileReader reads one session file or saved stream.
type fileReader struct {
	Decoder
	entries   entryReader
	collector runCollector
	header    sessionHeader
	// cursorOffset is the start of the last prompt that began a run. A compaction or a retry can extend that run at any time.
	cursorOffset int64
	cursorState  cursorState
	// A read cannot resume at an entry that follows another on its line, or after a second header.
	sharesLine, isConcatenated bool
}

// reset prepares r for a file, and retains only the capacity of its slices.
func (r *fileReader) reset(request source.ReadRequest, onRun func(*source.Run)) {
	events, toolEnds, calls := r.collector.events[:0], r.entries.toolEnds[:0], r.calls[:0]
	*r = fileReader{}
	r.collector = runCollector{onRun: onRun, captures: request.Captures, events: events, declaredTools: map[string]bool{}}
	r.setSink(&r.collector)
	r.entries.parser, r.entries.onPrompt, r.entries.toolEnds, r.calls = &r.parser, r.moveCursor, toolEnds, calls
	r.readOtherLine, r.annotateEvent = r.entries.readEntry, r.annotateStreamEvent
	r.splitter.IsStream = false
	lastOffset := int64(-1)
	r.splitter.OnObject = func(object jsonl.Object) {
		r.sharesLine, lastOffset = object.Offset == lastOffset, object.Offset
		r.readObject(object.Text)
	}
	r.keys.fileKey = event.NewKey(agentName, "file", request.Path)
	r.keys.findOriginSession = func(requestTime time.Time) string {
		if r.header.id != r.keys.sessionID { // RPC mode has no header
			return r.keys.sessionID
		}
		return r.header.findOriginSession(filepath.Dir(request.Path), requestTime)
	}
	if offset, state := sessionfile.ParseCursor[cursorState](request.Path, request.Cursor); offset > 0 {
		if header, found := readSessionHeader(request.Path); found {
			r.splitter.Offset, r.cursorOffset, r.cursorState = offset, offset, state
			r.setHeader(header)
			r.collector.declareTools(state.Tools)
			r.emitEvent(&event.Event{Type: event.Session, SessionID: header.id})
		}
	}
}

func (r *fileReader) setHeader(header sessionHeader) {
	r.header, r.collector.workingDirectory, r.entries.forkTime = header, header.workingDirectory, time.Time{}
	if header.parentPath != "" {
		r.entries.forkTime = header.createdAt
	}
}

func (r *fileReader) moveCursor() {
	if r.sharesLine || r.isConcatenated || r.entries.lastTime.IsZero() { // before the first run, there is nothing to skip
		return
	}
	r.cursorOffset = r.splitter.Offset
	if len(r.cursorState.Tools) != len(r.collector.declaredTools) {
		r.cursorState.Tools = slices.Sorted(maps.Keys(r.collector.declaredTools))
	}
}

// annotateStreamEvent takes an event's time from its line, where the line has one.
func (r *fileReader) annotateStreamEvent(e *event.Event, line string) {
	switch {
	case e.Type == event.Session && jsonl.GetType(line) == "session":
		header := parseSessionHeader(line)
		if header.id != r.header.id && r.header.id != "" {
			saved := *e // finishRun reuses it
			r.entries.finishRun()
			r.collector.emitRun(true)
			*e, r.isConcatenated = saved, true
		}
		r.setHeader(header)
	case e.Type == event.MessageEnd && e.Role == event.RoleAssistant:
		if !e.Request.RequestTime.IsZero() {
			e.Time = e.Request.RequestTime.Add(e.Duration)
		}
	case e.Type == event.MessageEnd && e.Role != event.RoleSystem:
		e.Time = jsonl.ParseTimestamp(gjson.Get(line, "message.timestamp"))
	case e.Type == event.SideRequest || e.Type == event.CompactionEnd:
		e.Time = jsonl.ParseTimestamp(gjson.Get(line, "entry.timestamp"))
	}
}
