package claudecode

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/internal/errorclass"
	"github.com/agentotel/agentotel/internal/jsonl"
	"github.com/agentotel/agentotel/internal/jsonscan"
	"github.com/agentotel/agentotel/source/internal/runbuilder"
)

// The prefixes of messages that Claude Code writes in the user's role. No member identifies them in every version.
const (
	interruptPrefix  = "[Request interrupted by user"
	rejectionPrefix  = "The user doesn't want to "
	disconnectPrefix = "Your response above was cut off"
)

// syntheticModel marks a response that Claude Code wrote without a model.
const syntheticModel = "<synthetic>"

// getText returns the text blocks of m.
func (m *message) getText() string {
	var texts []string
	for i := range m.blocks {
		if m.blocks[i].kind == "text" {
			texts = append(texts, jsonscan.Unquote(m.blocks[i].raw))
		}
	}
	return strings.Join(texts, "\n")
}

// hasPrefix reports whether m begins with a text that has one of prefixes.
func (m *message) hasPrefix(prefixes ...string) bool {
	return len(m.blocks) > 0 && m.blocks[0].kind == "text" && m.blocks[0].hasPrefix(prefixes...)
}

func (m *message) hasBlock(kind string) bool {
	return slices.ContainsFunc(m.blocks, func(b block) bool { return b.kind == kind })
}

// hasPrefix unescapes only the start of the text, which can be megabytes long.
func (b *block) hasPrefix(prefixes ...string) bool {
	const maxPrefixBytes = 96
	text, isString := strings.CutPrefix(b.raw, `"`)
	return isString && slices.ContainsFunc(prefixes, func(prefix string) bool {
		start := text[:min(len(text), len(prefix))]
		if strings.Contains(start, `\`) {
			return strings.HasPrefix(jsonscan.Unquote(b.raw[:min(len(b.raw)-1, maxPrefixBytes)]+`"`), prefix)
		}
		return start == prefix
	})
}

// newResponseKey uses the uuid of the response's first line, which forks and streams preserve. A sub-agent's
// stream omits some lines, so its responses use the agent's id. A proxy's message ids alone are not unique.
func newResponseKey(messageID, lineUUID, agentID string) event.Key {
	if agentID != "" {
		lineUUID = agentID
	}
	return event.NewKey(agentName, "response", messageID, lineUUID)
}

// newLineKey is for a failed attempt or a compaction, of which one line tells.
func newLineKey(id string) event.Key { return event.NewKey(agentName, "line", id) }

func newSubagentKey(sessionID, agentID string) event.Key {
	return event.NewKey(agentName, "subagent", sessionID, agentID)
}

// newCall returns the call of a tool_use block in l, which has not ended.
func newCall(l *line, b *block, captures event.ContentKind) *runbuilder.Call {
	return &runbuilder.Call{
		Tool:  event.Tool{CallID: strings.Clone(b.callID), Name: strings.Clone(b.toolName), Key: event.NewKey(agentName, "call", b.callID, l.uuid)},
		Start: l.time, StartContent: runbuilder.AppendContent(nil, captures, event.ToolArguments, func() string { return b.raw }),
	}
}

// endCall gives call the result in a tool_result block of l.
func endCall(call *runbuilder.Call, l *line, b *block, captures event.ContentKind) {
	call.End = l.time
	call.EndContent = runbuilder.AppendContent(nil, captures, event.ToolResults, func() string { return jsonl.JoinText(gjson.Parse(b.raw)) })
	switch {
	case !b.isError:
		call.Tool.Known = true
	case b.hasPrefix(rejectionPrefix, interruptPrefix):
		call.Aborted = true
	default:
		call.Failure = event.FailureTool
		// An MCP server's own error shows that its tool exists. An invented name gets a <tool_use_error>.
		call.Tool.Known = strings.HasPrefix(call.Tool.Name, "mcp__") && !l.isDenied && l.toolCallEnded == "" &&
			!b.hasPrefix("<tool_use_error>") && !strings.Contains(b.raw, "No such tool")
	}
}

// classifyError returns the class and HTTP status of the API error that l reports, and its text for capture.
func classifyError(l *line, captures event.ContentKind) (_ event.Failure, httpStatus int, _ []event.Content) {
	details, text, status := gjson.Parse(l.rawError), l.message.getText(), l.errorStatus
	if details.IsObject() {
		text, status = l.rawError, int(details.Get("status").Int())
		if message := details.Get("message"); message.Exists() {
			text = message.Str
		}
	}
	failure, status := errorclass.Classify(status, text+" "+details.Str)
	if details.Str == "max_output_tokens" {
		failure = event.FailureMaxTokens
	}
	return failure, status, runbuilder.AppendContent(nil, captures, event.ErrorText, func() string { return text })
}

// parseCompaction reads the metadata of a compact_boundary line.
func parseCompaction(l *line, text string) *runbuilder.Compaction {
	metadata := gjson.GetMany(text, "compactMetadata.trigger", "compact_metadata.trigger", "compactMetadata.durationMs", "compact_metadata.duration_ms")
	compaction := &runbuilder.Compaction{End: l.time, Details: event.Request{Key: newLineKey(l.uuid)}}
	switch metadata[0].Str + metadata[1].Str {
	case "manual":
		compaction.Reason = event.CompactionManual
	case "auto":
		compaction.Reason = event.CompactionThreshold
	}
	transcriptDuration, _ := jsonl.ParseMilliseconds(metadata[2])
	streamDuration, _ := jsonl.ParseMilliseconds(metadata[3])
	compaction.Start = l.time.Add(-transcriptDuration - streamDuration)
	return compaction
}
