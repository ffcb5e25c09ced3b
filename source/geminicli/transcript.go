package geminicli

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/internal/jsonl"
	"github.com/agentotel/agentotel/internal/jsonscan"
	"github.com/agentotel/agentotel/source"
	"github.com/agentotel/agentotel/source/internal/jsondocument"
	"github.com/agentotel/agentotel/source/internal/linedecoder"
)

const (
	// toolResultMarker follows the id and the timestamp of a tool's result, within toolResultPrefixBytes.
	toolResultMarker      = `,"type":"user","content":[{"functionResponse":`
	toolResultPrefixBytes = 160
)

// transcriptHeader is what a reader needs of the lines before its offset. It is stored in the cursor.
type transcriptHeader struct {
	SessionID  string    `json:"session"`
	IsSubagent bool      `json:"subagent,omitzero"`
	Start      time.Time `json:"start"`
	// Cutoff excludes earlier messages: the copies in a fork, or new versions of messages before the cursor.
	Cutoff time.Time `json:"cutoff,omitzero"`
}

// transcript is the messages of one file, each once. Those that the CLI has removed
// from its history are retained, because their requests were billed.
type transcript struct {
	transcriptHeader
	messages []*message
	counts   source.Counts

	captures     event.ContentKind
	messagesByID map[string]*message
	// restartIndex is the length of messages when the CLI last restarted its chat, on resume or for a compaction, or -1.
	restartIndex int
}

// readTranscript reads the file at path from offset. header is the zero value if offset is 0.
func readTranscript(ctx context.Context, path string, offset int64, header transcriptHeader, captures event.ContentKind) (*transcript, error) {
	t := &transcript{transcriptHeader: header, captures: captures, messagesByID: map[string]*message{}, restartIndex: -1}
	splitter := jsonl.Splitter{Offset: offset}
	splitter.OnObject = func(object jsonl.Object) {
		if !t.readObject(object.Text, object.Offset) {
			linedecoder.CountUnreadLine(&splitter.Counts, object.Text)
		}
	}
	err := splitter.ReadFile(ctx, path)
	if t.counts = source.Counts(splitter.Counts); t.restartIndex >= 0 && t.restartIndex < len(t.messages) {
		t.discardUnfinishedCompaction()
	}
	return t, err
}

// readDocument reads the format of older versions: the header with all messages in it, as one indented object.
func readDocument(path string, captures event.ContentKind) (*transcript, error) {
	text, err := jsondocument.Read(path)
	if err != nil {
		return nil, err
	}
	t := &transcript{captures: captures, messagesByID: map[string]*message{}, restartIndex: -1}
	if t.counts.Lines++; !t.readObject(text, 0) {
		t.counts.Unknown++
	}
	return t, nil
}

// readObject reports whether the type of text is known.
func (t *transcript) readObject(text string, offset int64) bool {
	if strings.HasPrefix(text, `{"$set":{"lastUpdated"`) { // a third of all lines
		return true
	}
	// A tool's result is also stored with its call, so this copy of it is not scanned.
	if index := strings.Index(text[:min(len(text), toolResultPrefixBytes)], toolResultMarker); index >= 0 {
		text = text[:index] + toolResultMarker + "null}]}"
	}
	scanner := jsonscan.New(text)
	switch r := scanRecord(&scanner); {
	case scanner.Failed:
		return false
	case r.id != "":
		return t.readMessage(&r, offset)
	case r.sessionID != "":
		t.readHeader(&r)
	case r.set != "":
		if gjson.Get(r.set, "sessionId").Exists() {
			t.restartIndex = len(t.messages)
		}
	case r.patch != "":
		t.readRemoval(gjson.Get(r.patch, "removeIds").Array())
	case r.rewindTo != "":
		t.readRemoval([]gjson.Result{gjson.Parse(r.rewindTo)})
	default:
		return false
	}
	return true
}

func (t *transcript) readHeader(r *record) {
	if t.SessionID == "" {
		t.SessionID, t.IsSubagent, t.Start = strings.Clone(r.sessionID), r.sessionKind == "subagent", r.startTime
	}
	scanner := jsonscan.New(r.messages)
	for range scanner.IterateElements {
		t.counts.Lines++
		if element := scanRecord(&scanner); element.id == "" || !t.readMessage(&element, 0) {
			t.counts.Unknown++
		}
	}
}

func (t *transcript) readMessage(r *record, offset int64) bool {
	m, isUpdate := t.messagesByID[r.id]
	if !isUpdate {
		m = &message{id: strings.Clone(r.id), time: r.timestamp, offset: offset}
		if m.time.IsZero() {
			return false
		} else if m.time.Before(t.Cutoff) {
			return true
		}
	}
	if r.hasTokens { // usage counts even if a later version renames the type
		r.messageType = "gemini"
	}
	switch r.messageType {
	case "user":
		m.readUserMessage(r.content, t.captures, t.IsSubagent)
	case "gemini":
		m.readModelMessage(r, t.captures)
	case "info", "warning", "error":
		m.readNotice(jsonscan.Unquote(r.content), t.captures)
		if strings.HasPrefix(r.id, "import-") { // a fork: the copies that follow retain their original times
			t.Cutoff = m.time
		}
	default:
		return false
	}
	if !isUpdate {
		t.messagesByID[m.id], t.messages = m, append(t.messages, m)
	}
	return true
}

// readRemoval interprets the removal of messages from the history. Either the CLI has replaced
// them with copies under new ids, which precede the removal, or it has rolled a prompt back.
func (t *transcript) readRemoval(removedIDs []gjson.Result) {
	if len(removedIDs) == 0 {
		return
	}
	isRemoved := make(map[string]bool, len(removedIDs))
	for _, id := range removedIDs {
		isRemoved[id.Str] = true
	}
	start := len(t.messages)
	for start > max(t.restartIndex, 0) && t.messages[start-1].canBeCopy() && !isRemoved[t.messages[start-1].id] {
		start--
	}
	// A history of copies always has a model message. Without one, these are new messages.
	if slices.ContainsFunc(t.messages[start:], func(m *message) bool { return m.kind == kindSyntheticResponse }) {
		t.discardCopies(start)
		return
	}
	for _, m := range slices.Backward(t.messages[max(t.restartIndex, 0):]) {
		if m.kind == kindPrompt {
			if isRemoved[m.id] {
				t.messages = append(t.messages, &message{kind: kindRollback, id: m.id})
			}
			return
		}
	}
}

func (m *message) canBeCopy() bool {
	return m.kind == kindPrompt || m.kind == kindModelInput || m.kind == kindSyntheticResponse
}

// discardCopies removes messages[start:]. Copies that directly follow a restart are a compaction's, and the first prompt is its summary.
func (t *transcript) discardCopies(start int) {
	copies := t.messages[start:]
	t.messages = t.messages[:start]
	if index := slices.IndexFunc(copies, isPrompt); index >= 0 && start == t.restartIndex {
		summary := copies[index]
		t.messages = append(t.messages, &message{kind: kindCompaction, id: summary.id, time: summary.time})
	}
	t.restartIndex = -1
}

// discardUnfinishedCompaction handles a file that ends between a compaction's summary and its removal of the originals.
func (t *transcript) discardUnfinishedCompaction() {
	tail := t.messages[t.restartIndex:]
	if index := slices.IndexFunc(tail, isPrompt); index >= 0 && tail[index].isSummary &&
		!slices.ContainsFunc(tail, func(m *message) bool { return !m.canBeCopy() }) {
		t.discardCopies(t.restartIndex)
	}
}

func isPrompt(m *message) bool { return m.kind == kindPrompt }
