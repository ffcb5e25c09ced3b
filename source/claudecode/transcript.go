package claudecode

import (
	"context"
	"hash/maphash"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/internal/jsonl"
	"github.com/agentotel/agentotel/source"
	"github.com/agentotel/agentotel/source/internal/linedecoder"
	"github.com/agentotel/agentotel/source/internal/runbuilder"
)

// ignoredTypes are the types of lines that are known and have nothing for telemetry.
var ignoredTypes = map[string]bool{
	"agent-color": true, "agent-name": true, "agent-setting": true, "ai-title": true, "api-request-blob": true, "api-request-route": true,
	"api-request-shape": true, "atis-latch": true, "call-started": true, "custom-title": true, "declined-call": true,
	"file-history-delta": true, "file-history-snapshot": true, "last-prompt": true, "mode": true, "permission-mode": true,
	"pr-link": true, "progress": true, "queue-operation": true, "summary": true, "tag": true, "tools-used": true,
}

var hashSeed = maphash.MakeSeed()

// runningTotal is a cost-state line: the usage of the session so far, with that of the session it was forked from.
type runningTotal struct {
	usage     usageByModel
	sessionID string
	// time is that of the line before, since a cost-state has none.
	time time.Time
}

// transcriptReader reads the files of one session.
type transcriptReader struct {
	captures event.ContentKind
	counts   source.Counts
	line     line
	*sessionMemory
	// latest is the time of the last line that had one.
	latest  time.Time
	version string
	// isStream says that the file is a saved stream, so that its other lines are skipped.
	isStream bool
	// sidechains are the sub-agents whose lines are in the main file, as before version 2.0.28, and
	// sidechainByUUID gives the one that each of those lines belongs to.
	sidechains      []*thread
	sidechainByUUID map[string]*thread
	// unreadableCount counts the messages that are in a format that is not known, and responseCount the other responses.
	unreadableCount, responseCount int
}

// sessionMemory is reused by the readers of later sessions.
type sessionMemory struct {
	// seenLines has the hash of each line's id. Claude Code repeats lines, also in a sub-agent's file.
	seenLines map[uint64]struct{}
	runs      runbuilder.Arena[run]
	requests  runbuilder.Arena[runbuilder.Request]
}

var sessionMemoryPool = sync.Pool{New: func() any { return &sessionMemory{seenLines: map[uint64]struct{}{}} }}

func newTranscriptReader(captures event.ContentKind) *transcriptReader {
	return &transcriptReader{captures: captures, sessionMemory: sessionMemoryPool.Get().(*sessionMemory)}
}

// close invalidates the runs of the reader's threads.
func (r *transcriptReader) close() {
	const maxReusedLines = 1 << 14 // clearing a map takes as long as its capacity
	if len(r.seenLines) <= maxReusedLines {
		clear(r.seenLines)
		r.runs.Reset()
		r.requests.Reset()
		sessionMemoryPool.Put(r.sessionMemory)
	}
}

// readFile adds the lines of the file at path, from offset on, to t.
func (r *transcriptReader) readFile(ctx context.Context, path string, offset int64, t *thread) error {
	splitter := jsonl.Splitter{Offset: offset}
	splitter.OnObject = func(object jsonl.Object) {
		if !r.readLine(t, object) {
			linedecoder.CountUnreadLine(&splitter.Counts, object.Text)
		}
	}
	err := splitter.ReadFile(ctx, path)
	r.counts.Add(source.Counts(splitter.Counts))
	return err
}

// readLine reports whether the line is known.
func (r *transcriptReader) readLine(t *thread, object jsonl.Object) bool {
	l := &r.line
	if r.isStream || !l.parse(object.Text) {
		return r.isStream
	}
	if r.isStream = len(t.runs) == 0 && l.startsStream(); r.isStream {
		return true
	}
	if r.version == "" {
		r.version = strings.Clone(l.version)
	}
	switch l.kind {
	case "attachment":
		if r.captures&event.Prompts != 0 && gjson.Get(object.Text, "attachment.type").Str == "queued_command" {
			t.prompts = runbuilder.AppendContent(t.prompts, r.captures, event.Prompts, func() string { return jsonl.JoinText(gjson.Get(object.Text, "attachment.prompt")) })
		}
		return true
	case "cost-state":
		t.current.MayContinue = false
		t.current.totals = append(t.current.totals, runningTotal{parseUsageByModel(l.rawModelUsage), strings.Clone(l.sessionID), r.latest})
		return true
	case "user", "assistant", "system", "api-request":
		return r.readEntry(t, l, object)
	}
	if !ignoredTypes[l.kind] && l.uuid != "" {
		r.unreadableCount++
	}
	return ignoredTypes[l.kind]
}

// readEntry reads a line of the conversation itself.
func (r *transcriptReader) readEntry(t *thread, l *line, object jsonl.Object) bool {
	if l.time.IsZero() {
		l.time = r.latest
	}
	isResponse := l.kind == "assistant" && !l.isAPIError && l.message.model != syntheticModel
	if l.time.IsZero() || l.uuid == "" && l.attemptID == "" || isResponse && !l.message.hasUsage && l.message.id == "" {
		r.unreadableCount++
		return false
	}
	if isResponse {
		r.responseCount++
	}
	hash := maphash.String(hashSeed, l.uuid+l.attemptID)
	if _, seen := r.seenLines[hash]; seen {
		return true
	}
	r.seenLines[hash], r.latest = struct{}{}, l.time
	if l.isSidechain && !t.isSubagent {
		t = r.findSidechain(l)
	}
	switch l.kind {
	case "user":
		t.readUserLine(l, object.Offset)
	case "assistant":
		t.readAssistantLine(l, object.Offset)
	case "system":
		t.readSystemLine(l, object.Text, object.Offset)
	default:
		t.readAttempt(l, object.Offset)
	}
	return true
}

func (r *transcriptReader) findSidechain(l *line) *thread {
	if r.sidechainByUUID == nil {
		r.sidechainByUUID = map[string]*thread{}
	}
	t := r.sidechainByUUID[l.parentUUID]
	if t == nil {
		t = r.newThread(true)
		r.sidechains = append(r.sidechains, t)
	}
	r.sidechainByUUID[strings.Clone(l.uuid)] = t
	return t
}

// checkFormat returns an error if the session has messages and no response could be read.
func (r *transcriptReader) checkFormat() error {
	if r.unreadableCount == 0 || r.responseCount > 0 {
		return nil
	}
	return &source.FormatError{Agent: agentName, Version: r.version, Reason: "its messages have no known type, no RFC 3339 timestamp or no usage"}
}
