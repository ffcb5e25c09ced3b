package genaihttp

import (
	"cmp"
	"strings"

	"github.com/agentotel/agentotel/internal/jsonscan"
)

// responsesFormat is OpenAI's Responses API.
var responsesFormat = wireFormat{
	defaultProvider:    "openai",
	conversationKey:    "input",
	appendToolNames:    appendResponsesToolNames,
	listToolResults:    listResponsesToolResults,
	contentEventPrefix: "event: response.output_text.delta\n" + `data: {"type":"response.output_text.delta"`,
	readEvent:          readResponsesEvent,
	readBody:           readResponse,
}

// appendResponsesToolNames names a built-in tool, such as "shell", by its type, and a namespace by the tools in it.
func appendResponsesToolNames(names []string, tool *jsonscan.Scanner) []string {
	var name, toolType string
	previousCount := len(names)
	for key := range tool.IterateMembers {
		switch key {
		case "name":
			name = readName(tool)
		case "type":
			toolType = readName(tool)
		case "tools":
			for range tool.IterateElements {
				names = append(names, readNameMember(tool, "name"))
			}
		}
	}
	if len(names) > previousCount {
		return names
	}
	return append(names, cmp.Or(name, toolType))
}

// responsesItem is an element of a request's input or of a response's output.
type responsesItem struct{ itemType, role, callID, toolName string }

func readResponsesItem(value *jsonscan.Scanner) (item responsesItem) {
	for key := range value.IterateMembers {
		switch key {
		case "type":
			item.itemType = readName(value)
		case "role":
			item.role = value.ReadString()
		case "call_id":
			item.callID = readName(value)
		case "name":
			item.toolName = readName(value)
		}
	}
	return item
}

// listResponsesToolResults can return results of earlier turns too, which the run ignores,
// because hosts put each result either after its call or after all calls.
func listResponsesToolResults(conversation *jsonscan.Scanner) (results []toolResult) {
	for range conversation.IterateElements {
		if item := readResponsesItem(conversation); item.role == "assistant" {
			results = results[:0]
		} else if strings.HasSuffix(item.itemType, "_call_output") {
			results = append(results, toolResult{callID: item.callID})
		}
	}
	return results[max(0, len(results)-maxToolCalls):]
}

func readResponsesEvent(summary *responseSummary, streamEvent *jsonscan.Scanner) {
	// The provider writes the type first, so looking ahead for it reads one member.
	switch jsonscan.FindStringMember(*streamEvent, "type") {
	case "response.created":
		visitMember(streamEvent, "response", func() { readResponse(summary, streamEvent) })
	case "response.output_item.done":
		visitMember(streamEvent, "item", func() { readOutputItem(summary, streamEvent) })
	case "response.completed", "response.incomplete", "response.failed":
		visitMember(streamEvent, "response", func() { readResponse(summary, streamEvent) })
		summary.ended = true
	case "error":
		summary.setError(streamEvent.ReadRaw())
	case "":
		visitMember(streamEvent, "error", func() { summary.setError(streamEvent.ReadRaw()) })
	}
}

func readResponse(summary *responseSummary, response *jsonscan.Scanner) {
	var status, incompleteReason string
	for key := range response.IterateMembers {
		switch key {
		case "id":
			readIfEmpty(&summary.ID, response)
		case "model":
			readIfEmpty(&summary.Model, response)
		case "error":
			summary.setError(response.ReadRaw())
		case "usage":
			readOpenAIUsage(summary, response)
		case "status":
			status = response.ReadString()
		case "incomplete_details":
			incompleteReason = readNameMember(response, "reason")
		case "output":
			for range response.IterateElements {
				readOutputItem(summary, response)
			}
		}
	}
	switch {
	case status == "incomplete" && incompleteReason == "max_output_tokens":
		summary.FinishReason = "length"
	case status == "incomplete":
		summary.setFinishReason(incompleteReason)
	case status == "completed" && len(summary.toolCalls) > 0:
		summary.FinishReason = "tool_calls"
	case status == "completed":
		summary.FinishReason = "stop"
	}
}

// readOutputItem keeps the calls that the host executes. Those that the provider executes have no call_id.
func readOutputItem(summary *responseSummary, value *jsonscan.Scanner) {
	item := readResponsesItem(value)
	if toolType, isCall := strings.CutSuffix(item.itemType, "_call"); isCall {
		summary.addToolCall(item.callID, cmp.Or(item.toolName, toolType))
	}
}
