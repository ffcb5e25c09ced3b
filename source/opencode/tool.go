package opencode

import (
	"cmp"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/internal/jsonscan"
	"github.com/agentotel/agentotel/source/internal/callid"
	"github.com/agentotel/agentotel/source/internal/runbuilder"
)

const (
	shellToolName    = "bash"
	subagentToolName = "task"
	// invalidToolName replaces a call of an unknown tool, or one whose arguments are not JSON. Its status is "completed".
	invalidToolName = "invalid"
	// maxShellNoteBytes covers the note that opencode appends to the output of a command that it has killed.
	maxShellNoteBytes = 512
)

// toolCall is one part of type "tool".
type toolCall struct {
	runbuilder.Call
	// subagentSessionID is empty until the sub-agent has started. Older versions remove it when the call fails.
	subagentSessionID string
	// isRejected says that the user refused the call, which ends the run.
	isRejected bool
}

// toolState has the members of a part's state. It is valid as long as the part's text.
type toolState struct {
	status, errorText, subagentSessionID string
	start, end                           time.Time
	// These are raw JSON.
	input, output, exitCode string
}

func scanToolState(scanner *jsonscan.Scanner) (state toolState) {
	for name := range scanner.IterateMembers {
		switch name {
		case "status":
			state.status = scanner.ReadString()
		case "error":
			state.errorText = scanner.ReadString()
		case "input":
			state.input = scanner.ReadRaw()
		case "output":
			state.output = scanner.ReadRaw()
		case "metadata":
			state.scanMetadata(scanner)
		case "time":
			state.start, state.end = scanTimeRange(scanner)
		}
	}
	return state
}

func (state *toolState) scanMetadata(scanner *jsonscan.Scanner) {
	for name := range scanner.IterateMembers {
		switch name {
		case "exit":
			state.exitCode = scanner.ReadRaw()
		case "sessionId":
			state.subagentSessionID = scanner.ReadString()
		}
	}
}

func newToolCall(p *part, messageTime time.Time, captures event.ContentKind) *toolCall {
	state, name := &p.state, p.tool
	if name == invalidToolName {
		name = gjson.Get(state.input, "tool").Str
	}
	_, isBuiltIn := builtInTools[name]
	call := &toolCall{}
	call.Tool = event.Tool{
		CallID: callid.Redact(p.callID, isBuiltIn), Name: strings.Clone(name), Known: isBuiltIn, Key: event.NewKey(agentName, "call", p.id),
	}
	call.Start = state.start
	call.StartContent = runbuilder.AppendContent(nil, captures, event.ToolArguments, func() string { return state.input })
	if p.tool == subagentToolName {
		call.subagentSessionID = strings.Clone(state.subagentSessionID)
	}
	switch state.status {
	case "completed":
		call.classifyOutput(p.tool, state)
	case "error":
		call.classifyError(p.tool, state.errorText)
	default: // pending or running
		return call
	}
	call.End = cmp.Or(state.end, state.start, messageTime)
	call.EndContent = runbuilder.AppendContent(nil, captures, event.ToolResults, func() string { return jsonscan.Unquote(state.output) })
	call.EndContent = runbuilder.AppendContent(call.EndContent, captures, event.ErrorText, func() string { return state.errorText })
	return call
}

// classifyOutput finds the failures that opencode stores with the status "completed".
func (c *toolCall) classifyOutput(tool string, state *toolState) {
	if tool == invalidToolName {
		c.Failure = event.FailureTool
		return
	}
	if c.Tool.Known = true; tool != shellToolName {
		return
	}
	if exitCode := strings.Trim(state.exitCode, `"`); exitCode == "" || exitCode == "0" {
		return
	}
	// The exit code is null after a signal, and a note that ends the output gives the cause.
	switch note := state.output[max(len(state.output)-maxShellNoteBytes, 0):]; {
	case state.exitCode == "null" && strings.Contains(note, "User aborted the command"):
		c.Aborted = true
	case state.exitCode == "null" && strings.Contains(note, "exceeding timeout"):
		c.Failure = event.FailureTimeout
	default:
		c.Failure = event.FailureTool
	}
}

func (c *toolCall) classifyError(tool, errorText string) {
	if c.Aborted = errorText == "Tool execution aborted" || errorText == "Tool execution interrupted"; c.Aborted {
		return // the name may not have been checked yet
	}
	c.Failure = event.FailureTool
	c.Tool.Known = c.Tool.Known || tool != invalidToolName && !strings.Contains(errorText, "unavailable tool")
	c.isRejected = strings.HasSuffix(errorText, "The user rejected permission to use this specific tool call.") ||
		strings.HasSuffix(errorText, "The user dismissed this question")
}
