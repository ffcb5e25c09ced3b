package source

import (
	"cmp"
	"context"
	"strconv"
	"sync"

	"github.com/agentotel/agentotel/event"
)

// HeaderBytes is how much of a file [SessionSource.ClassifyFile] gets.
const HeaderBytes = 16 << 10

// SessionSource is an agent that stores its sessions in files.
type SessionSource interface {
	Source
	// ListSessionDirectories returns the directories in which the agent stores sessions, which need not exist.
	ListSessionDirectories(Environment) []string
	// ClassifyFile says what the file at path is to this source. header is its
	// first [HeaderBytes], as UTF-8 without a byte order mark if it is text.
	ClassifyFile(path string, header []byte) FileKind
	// StatSession returns a value that changes whenever the session at path does, with
	// the other files that it spans. It reads no content.
	StatSession(path string) (version string, err error)
	// ReadSession emits the runs of a file of kind [FileSession], a parent before its
	// sub-agents. It can emit runs and then fail. It never writes to the agent's files.
	ReadSession(ctx context.Context, request ReadRequest, emit func(*Run) error) (ReadResult, error)
}

// FileKind is what a file is to a source.
type FileKind uint8

// The kinds of file.
const (
	// FileUnknown is not this source's.
	FileUnknown FileKind = iota
	// FileSession holds one or more sessions, or a saved stream.
	FileSession
	// FileAuxiliary is this source's, and is either read with its session or holds no runs.
	FileAuxiliary
)

// ReadRequest says what to read.
type ReadRequest struct {
	Path string
	// Environment locates the session files of a saved stream. It may be zero.
	Environment Environment
	// Cursor is the [ReadResult.Cursor] of an earlier read of Path, or empty for all of it.
	// One that does not match the file any more is ignored.
	Cursor string
	// SessionID limits a file with several sessions to one and its sub-agents. Empty means all.
	SessionID string
	// Captures is the kinds of text to read into the events.
	Captures event.ContentKind
	// BorrowEvents says that the receiver does not use a Run or its Events after emit returns, so the source may reuse both.
	BorrowEvents bool
}

// ReadResult is the outcome of one read.
type ReadResult struct {
	// Cursor resumes before the first run that can still grow, so a later read emits that run again,
	// whole and under the same keys. It is stored, so it holds no content and no path.
	Cursor string
	Counts Counts
}

// Run is one run as its session stores it, or one span outside any run.
type Run struct {
	// Key is the same for each read of the run, in each copy of its session. It is never zero.
	Key       event.Key
	SessionID string
	// WorkingDirectory is never exported, and only its last element is stored.
	WorkingDirectory string
	// Agent names a sub-agent. It is empty for the source's own name.
	Agent string
	// Parent is zero unless the run is a sub-agent's.
	Parent Parent
	// UsageReportedByCall says that the call in Parent, or one above it, reports the run's usage too. The source has
	// removed it there, but a live trace that did not record the sub-agent has it on that call's span.
	UsageReportedByCall bool
	// Finished says that the session shows the run's end, or a later run. Otherwise the run is open, or its agent was killed.
	Finished bool
	// FromStream says that the run was read from a saved stream, whose totals a session file of the same run replaces.
	FromStream bool
	// Events have their original times. Each request and each usage has a key.
	// A run's begin with AgentStart. The receiver owns the slice.
	Events []event.Event

	// TraceID and SpanID are for the receiver to set, when the run or its root has been traced under other ids.
	TraceID [16]byte
	SpanID  [8]byte
}

// Parent locates the tool call that started a sub-agent.
type Parent struct {
	// Run is the key of the run that made the call, and Root that of its top-level run.
	Run, Root event.Key
	// Call is the call's [event.Tool.Key].
	Call event.Key
}

// eventPool spares each replay the allocation of an event, which is large.
var eventPool = sync.Pool{New: func() any { return new(event.Event) }}

// Replay emits the run to sink, with ids that are the same for each read of it.
// The sink should be a new or closed stream with Replay set, which the caller then closes.
func (r *Run) Replay(sink Sink) {
	session := eventPool.Get().(*event.Event)
	*session = event.Event{Type: event.Session, SessionID: r.SessionID}
	sink.Record(session)
	eventPool.Put(session)
	for i := range r.Events {
		e := &r.Events[i]
		e.ParentCall, e.Estimated = r.Parent.Call, true
		if i == 0 {
			e.RunKey, e.Agent = r.Key, r.Agent
			e.TraceID = cmp.Or(r.TraceID, r.Parent.Root.TraceID(), r.Key.TraceID())
			e.SpanID = cmp.Or(r.SpanID, r.Key.SpanID())
		}
		sink.Record(e)
	}
}

// FormatError says that a file is the agent's, in a format that the source does not know.
type FormatError struct {
	Agent string
	// Version is the agent's version as the file gives it, or empty.
	Version string
	Reason  string
}

func (e *FormatError) Error() string {
	version := "of an unknown version"
	if e.Version != "" {
		version = "version " + strconv.Quote(e.Version)
	}
	return "unsupported format from " + e.Agent + " " + version + ": " + e.Reason
}
