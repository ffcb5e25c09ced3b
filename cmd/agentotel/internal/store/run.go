package store

import (
	"encoding/hex"
	"path/filepath"
	"strings"
	"time"

	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/internal/textutil"
)

// Origin says how a run came to the store. The values are stored.
type Origin uint8

// The origins. All but [OriginFile] are live: their runs count in metrics and in the run window.
const (
	// OriginFile is a session file or a saved stream, read by import or usage.
	OriginFile Origin = iota
	// OriginFollower is a session file that a hook's follower read as it grew.
	OriginFollower
	// OriginStream is a live stream or an extension.
	OriginStream
)

// Run is one stored run. The embedded summary is stored without Spans and Fingerprint.
type Run struct {
	event.RunSummary
	// RowID is zero unless the run has been saved as a row.
	RowID   int64
	Origin  Origin
	Service string
	// Source is the name of the kind of agent, such as "claude-code". Agent can be a sub-agent's name.
	Source string
	// Project is the last element of the working directory; see [GetProjectName].
	Project string
	// Standalone marks usage outside any run, such as a manual compaction. It counts in costs, but is not a run.
	Standalone bool
	// Duplicate marks a second live trace of a run, as when a stream is piped twice.
	// Usage counts only those of its requests that no other run has.
	Duplicate bool

	// Open is true while the run's process is alive and the run has not ended. Outcome is then [event.Incomplete].
	Open      bool
	Step      string
	StepStart time.Time
	// PID is the process that traced a live run, and Destination the id of where it sent the spans, if anywhere.
	PID         int
	Destination string
	// Exported says that a live adapter has received the run, so that metrics count it.
	Exported bool

	// Records and ToolCalls are not loaded by [Tx.ListRuns].
	Records   []Record
	ToolCalls []ToolCall

	// RootKey is the key of a sub-agent's top-level run, whose trace it joins. It is not stored.
	RootKey event.Key
	// FromSavedStream says that a run with [OriginFile] was read from a saved stream. It is not stored.
	FromSavedStream bool

	ownerID int64
	// readFromFile says that a session file has contributed to the run.
	readFromFile bool
	// streamTotalTokens is the run's input and output by its stream, if that gave usage that cannot be matched with requests.
	streamTotalTokens int64
	// root is the stored run with RootKey, or nil. It is not stored.
	root *Run
}

// Record is one item of a run's bill.
type Record struct {
	event.UsageRecord
	// streamed says that the numbers come from a stream.
	streamed bool
}

// isStreamTotal reports whether r stands for requests that a session file shows under other keys.
func (r *Record) isStreamTotal() bool {
	return r.streamed && (r.Key.IsZero() || r.Kind == event.UsageOfRun) && r.Usage != event.Usage{}
}

// isEmptyRequest reports whether r is a request without usage, such as one that failed.
func (r *Record) isEmptyRequest() bool {
	return r.Kind == event.UsageOfRequest && r.Usage == event.Usage{}
}

// ToolCall is what usage by tool needs of a finished call.
type ToolCall struct {
	SpanID   [8]byte
	Name     string
	Outcome  event.Outcome
	Start    time.Time
	Duration time.Duration
}

// NewToolCall returns the part of record that is stored.
func NewToolCall(record *event.ToolRecord) ToolCall {
	return ToolCall{SpanID: record.SpanID, Name: record.Name, Outcome: record.Outcome, Start: record.Start, Duration: record.Duration}
}

// CountItems returns the number of the run's records and tool calls, and one for itself.
func (r *Run) CountItems() int { return 1 + len(r.Records) + len(r.ToolCalls) }

// HasStreamTotal reports whether the run's stream gives usage that its session file has under other span ids.
func (r *Run) HasStreamTotal() bool { return r.streamTotalTokens > 0 }

// HasSubAgentsInStreamTotal reports whether the stream's total exceeds the session file's requests, as it does where it includes sub-agents.
func (r *Run) HasSubAgentsInStreamTotal() bool {
	return r.readFromFile && r.streamTotalTokens > r.Usage.Input+r.Usage.Output
}

// HasSessionFile reports whether the run has been read from a session file.
func (r *Run) HasSessionFile() bool { return r.readFromFile }

const maxProjectBytes = 128

// GetProjectName returns the last element of workingDirectory, which may have been written on another operating system.
func GetProjectName(workingDirectory string) string {
	trimmed := strings.TrimRight(filepath.ToSlash(workingDirectory), `/\`)
	return strings.Clone(textutil.Truncate(trimmed[strings.LastIndexAny(trimmed, `/\`)+1:], maxProjectBytes))
}

// GetTraceID returns TraceID as bytes.
func (r *Run) GetTraceID() (id [16]byte) {
	_, _ = hex.Decode(id[:], []byte(r.TraceID[:min(len(r.TraceID), 2*len(id))])) // zero for a run without one
	return id
}
