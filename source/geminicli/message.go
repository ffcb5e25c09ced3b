package geminicli

import (
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/internal/errorclass"
	"github.com/agentotel/agentotel/internal/jsonscan"
	"github.com/agentotel/agentotel/source/internal/runbuilder"
)

// apiErrorPrefix begins the message of a failed model request, in a stream and in a session file.
const apiErrorPrefix = "[API Error"

// messageKind is what a stored message means for a run.
type messageKind uint8

const (
	// kindNotice is text for the user that does not affect a run.
	kindNotice messageKind = iota
	kindPrompt
	// kindModelInput is a user message that the CLI wrote: a tool result, context or a request to continue.
	kindModelInput
	kindResponse
	// kindSyntheticResponse is a model message that no request produced.
	kindSyntheticResponse
	kindAPIError
	kindCancellation
	// kindRollback and kindCompaction stand for operations on the history, and are not stored as messages.
	kindRollback
	kindCompaction
)

// message is the last stored version of one message.
type message struct {
	kind messageKind
	id   string
	time time.Time
	// offset is that of the message's first line.
	offset int64
	// content is the captured prompt, reply or error text.
	content []event.Content

	// isSummary says that a prompt has the form of a compaction's summary.
	isSummary bool
	// promptDigest is set only in a sub-agent's file.
	promptDigest event.Key

	model   string
	usage   event.Usage
	hasText bool
	calls   []*toolCall

	failure    event.Failure
	httpStatus int
}

// record has the members of one line, or of one element of an older file's messages. It is valid as long as the line.
type record struct {
	id, messageType, model string
	timestamp              time.Time
	// content is raw JSON: a string or an array of parts.
	content   string
	usage     event.Usage
	hasTokens bool
	calls     []storedCall
	// These belong to the header. messages is raw JSON.
	sessionID, sessionKind, messages string
	startTime                        time.Time
	hasProjectHash, hasMessages      bool
	// These are the operations on the history, as raw JSON.
	set, patch, rewindTo string
}

func scanRecord(scanner *jsonscan.Scanner) (r record) {
	for name := range scanner.IterateMembers {
		switch name {
		case "id":
			r.id = scanner.ReadString()
		case "type":
			r.messageType = scanner.ReadString()
		case "model":
			r.model = scanner.ReadString()
		case "timestamp":
			r.timestamp = scanner.ReadTime()
		case "content":
			r.content = scanner.ReadRaw()
		case "tokens":
			r.hasTokens = scanner.PeekByte() == '{'
			r.usage = scanTokens(scanner)
		case "toolCalls":
			for range scanner.IterateElements {
				r.calls = append(r.calls, scanToolCall(scanner))
			}
		case "sessionId":
			r.sessionID = scanner.ReadString()
		case "projectHash":
			r.hasProjectHash = true
		case "kind":
			r.sessionKind = scanner.ReadString()
		case "startTime":
			r.startTime = scanner.ReadTime()
		case "messages":
			r.hasMessages, r.messages = true, scanner.ReadRaw()
		case "$set":
			r.set = scanner.ReadRaw()
		case "$patch":
			r.patch = scanner.ReadRaw()
		case "$rewindTo":
			r.rewindTo = scanner.ReadRaw()
		}
	}
	return r
}

func (m *message) readUserMessage(content string, captures event.ContentKind, isSubagent bool) {
	m.kind = kindModelInput
	if hasFunctionResponse(content) {
		return
	}
	text := joinText(content)
	for _, prefix := range []string{"<session_context>", "[Function Response:", "System: Potential loop detected", "System: Please continue."} {
		if strings.HasPrefix(text, prefix) {
			return
		}
	}
	m.kind, m.isSummary = kindPrompt, strings.Contains(text, "<state_snapshot>")
	m.content = runbuilder.AppendContent(nil, captures, event.Prompts, func() string { return text })
	if isSubagent {
		m.promptDigest = event.NewKey(text)
	}
}

func (m *message) readModelMessage(r *record, captures event.ContentKind) {
	if m.kind = kindResponse; !r.hasTokens && r.model == "" && len(r.calls) == 0 {
		m.kind = kindSyntheticResponse
		return
	}
	if m.model != r.model {
		m.model = strings.Clone(r.model)
	}
	m.usage = r.usage
	m.hasText = len(r.content) > len(`""`) && (r.content[0] == '"' || joinText(r.content) != "")
	m.content = runbuilder.AppendContent(nil, captures, event.Replies, func() string { return joinText(r.content) })
	for index := range r.calls {
		if index == len(m.calls) {
			m.calls = append(m.calls, newToolCall(&r.calls[index], m.time, captures))
		} else if m.calls[index].End.IsZero() { // a cancelled call is stored again with a later time
			m.calls[index] = newToolCall(&r.calls[index], m.time, captures)
		}
	}
}

func (m *message) readNotice(text string, captures event.ContentKind) {
	switch {
	case text == "Request cancelled.", text == "User cancelled the request.":
		m.kind = kindCancellation
	case strings.HasPrefix(text, apiErrorPrefix):
		m.kind = kindAPIError
		m.failure, m.httpStatus = errorclass.Classify(0, text)
		m.content = runbuilder.AppendContent(nil, captures, event.ErrorText, func() string { return text })
	}
}

func scanTokens(scanner *jsonscan.Scanner) (usage event.Usage) {
	for name := range scanner.IterateMembers {
		switch count := scanner.ReadInt(); name {
		case "input", "tool": // tool counts the input that server-side tools added
			usage.Input += count
		case "cached":
			usage.CacheRead = count
		case "output":
			usage.Output += count
		case "thoughts":
			usage.Output, usage.Reasoning = usage.Output+count, count
		}
	}
	return usage
}

func hasFunctionResponse(content string) bool {
	scanner := jsonscan.New(content)
	for range scanner.IterateElements {
		for name := range scanner.IterateMembers {
			if name == "functionResponse" {
				return true
			}
		}
	}
	return false
}

// joinText returns the text of content, which is a string or an array of parts. Thoughts are left out.
func joinText(content string) string {
	if !strings.HasPrefix(content, "[") {
		return jsonscan.Unquote(content)
	}
	var texts []string
	for _, part := range gjson.Parse(content).ForEach {
		if text := part.Get("text"); text.Exists() && !part.Get("thought").Bool() {
			texts = append(texts, text.Str)
		}
	}
	return strings.Join(texts, "\n")
}
