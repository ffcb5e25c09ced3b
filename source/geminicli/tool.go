package geminicli

import (
	"cmp"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/internal/jsonl"
	"github.com/agentotel/agentotel/internal/jsonscan"
	"github.com/agentotel/agentotel/source/internal/callid"
	"github.com/agentotel/agentotel/source/internal/runbuilder"
)

const (
	shellToolName = "run_shell_command"
	// completionToolName is the tool with which a sub-agent ends its run.
	completionToolName = "complete_task"
	// shellPrefixBytes and shellSuffixBytes cover the notes that the CLI adds around a command's output.
	shellPrefixBytes, shellSuffixBytes = 96, 512
)

// toolCall is one element of a response's toolCalls.
type toolCall struct {
	runbuilder.Call
	// subagent is nil unless the call starts a sub-agent.
	subagent *subagentCall
}

// subagentCall has what links a call to its sub-agent's file.
type subagentCall struct {
	// name is the model's text until a sub-agent is known to have started from this call.
	name string
	// sessionID is stored only when the call has ended, and only by newer versions.
	sessionID    string
	promptDigest event.Key
}

// newTool copies id and name out of their line.
func newTool(id, name string) event.Tool {
	_, isBuiltIn := builtInTools[name]
	return event.Tool{CallID: callid.Redact(id, isBuiltIn), Name: strings.Clone(name), Known: isBuiltIn}
}

// storedCall has the members of a tool call. It is valid as long as its line. arguments, output and errorText are raw JSON.
type storedCall struct {
	id, name, status, displayName, agentID string
	timestamp                              time.Time
	arguments, output, errorText           string
}

func scanToolCall(scanner *jsonscan.Scanner) (stored storedCall) {
	for member := range scanner.IterateMembers {
		switch member {
		case "id":
			stored.id = scanner.ReadString()
		case "name":
			stored.name = scanner.ReadString()
		case "status":
			stored.status = scanner.ReadString()
		case "displayName":
			stored.displayName = scanner.ReadString()
		case "agentId":
			stored.agentID = scanner.ReadString()
		case "timestamp":
			stored.timestamp = scanner.ReadTime()
		case "args":
			stored.arguments = scanner.ReadRaw()
		case "result":
			for range scanner.IterateElements {
				stored.scanResult(scanner)
			}
		}
	}
	return stored
}

// scanResult reads functionResponse.response of one part of a result.
func (stored *storedCall) scanResult(scanner *jsonscan.Scanner) {
	for name := range scanner.IterateMembers {
		if name != "functionResponse" {
			continue
		}
		for name := range scanner.IterateMembers {
			if name == "response" {
				stored.scanResponse(scanner)
			}
		}
	}
}

func (stored *storedCall) scanResponse(scanner *jsonscan.Scanner) {
	for name := range scanner.IterateMembers {
		switch name {
		case "output":
			stored.output = scanner.ReadRaw()
		case "error":
			stored.errorText = scanner.ReadRaw()
		}
	}
}

func newToolCall(stored *storedCall, responseTime time.Time, captures event.ContentKind) *toolCall {
	call := &toolCall{Tool: newTool(stored.id, stored.name)}
	// The CLI repeats the name as displayName when it has no such tool.
	call.Tool.Known = call.Tool.Known || stored.displayName != "" && stored.displayName != stored.name
	call.StartContent = runbuilder.AppendContent(nil, captures, event.ToolArguments, func() string { return stored.arguments })
	// Older versions gave each custom sub-agent a tool of its own, which only its output identifies.
	category, isBuiltIn := builtInTools[stored.name]
	if category == event.CategoryAgent || stored.agentID != "" || !isBuiltIn && strings.HasPrefix(stored.output, `"Subagent '`) {
		call.subagent = &subagentCall{
			name: jsonl.CloneString(gjson.Get(stored.arguments, "agent_name")), sessionID: strings.Clone(stored.agentID),
			promptDigest: event.NewKey(gjson.Get(stored.arguments, "prompt").Str),
		}
	}
	switch stored.status {
	case "success":
		call.Tool.Known = true
		call.classifyOutput(stored.output)
	case "error":
		call.Failure = event.FailureTool
	case "cancelled":
		call.Aborted = true
	default: // scheduled, awaiting approval or executing
		return call
	}
	call.End = cmp.Or(stored.timestamp, responseTime)
	call.EndContent = runbuilder.AppendContent(nil, captures, event.ToolResults, func() string { return jsonscan.Unquote(stored.output) })
	call.EndContent = runbuilder.AppendContent(call.EndContent, captures, event.ErrorText, func() string { return jsonscan.Unquote(stored.errorText) })
	return call
}

// classifyOutput finds the failures that the CLI stores with the status "success".
func (c *toolCall) classifyOutput(rawOutput string) {
	switch {
	case c.Tool.Name == shellToolName:
		c.Failure = classifyShellOutput(rawOutput)
	case c.subagent != nil:
		c.classifySubagentOutput(jsonscan.Unquote(rawOutput))
	}
}

// classifyShellOutput reads only the status lines that the CLI appends, because the command's own output can resemble them.
func classifyShellOutput(rawOutput string) event.Failure {
	if strings.Contains(rawOutput[:min(len(rawOutput), shellPrefixBytes)], "Command was automatically cancelled") {
		return event.FailureTimeout
	}
	if len(rawOutput) > shellSuffixBytes { // only the end is decoded
		rawOutput = `"` + strings.TrimLeft(rawOutput[len(rawOutput)-shellSuffixBytes:], `\"`) // not from inside an escape sequence
	}
	output := strings.TrimSuffix(jsonscan.Unquote(rawOutput), "\n</untrusted_context>")
	// In reverse order of appearance. Older versions also write the lines that have no value.
	for _, label := range []string{"Process Group PGID: ", "Background PIDs: ", "Signal: ", "Exit Code: "} {
		lineStart := strings.LastIndexByte(output, '\n')
		value, found := strings.CutPrefix(output[lineStart+1:], label)
		if !found || lineStart < 0 {
			continue
		}
		if (label == "Signal: " || label == "Exit Code: ") && value != "0" && value != "(none)" {
			return event.FailureTool
		}
		output = output[:lineStart]
	}
	return event.NoFailure
}

// classifySubagentOutput reads "Subagent 'NAME' finished.\nTermination Reason: REASON\n...".
func (c *toolCall) classifySubagentOutput(output string) {
	_, rest, _ := strings.Cut(output, "\n")
	line, _, _ := strings.Cut(rest, "\n")
	switch reason, found := strings.CutPrefix(line, "Termination Reason: "); {
	case !found, reason == "GOAL":
	case reason == "ABORTED":
		c.Aborted = true
	case reason == "TIMEOUT":
		c.Failure = event.FailureTimeout
	default:
		c.Failure = event.FailureTool
	}
}
