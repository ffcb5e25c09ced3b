package genaihttp

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"

	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/internal/jsonscan"
)

// geminiFormat is the generateContent method of the Gemini API and of Vertex AI. A request may spell a key in snake case.
var geminiFormat = wireFormat{
	defaultProvider: "gcp.gemini",
	conversationKey: "contents",
	appendToolNames: appendGeminiToolNames,
	listToolResults: listGeminiToolResults,
	classifyEvent:   classifyGeminiResponse,
	readEvent:       readGeminiResponse,
	readBody:        readGeminiResponse,
}

func appendGeminiToolNames(names []string, tool *jsonscan.Scanner) []string {
	for key := range tool.IterateMembers {
		if key == "functionDeclarations" || key == "function_declarations" {
			for range tool.IterateElements {
				names = append(names, readNameMember(tool, "name"))
			}
		}
	}
	return names
}

// geminiFunction is a call or its result. The id is optional.
type geminiFunction struct {
	id, name string
	failed   bool
}

// getCallID gives a call without an id one from its index in the response, which the next request can reproduce.
func (f geminiFunction) getCallID(index int) string { return cmp.Or(f.id, "call_"+strconv.Itoa(index)) }

func readGeminiFunction(value *jsonscan.Scanner) (function geminiFunction) {
	for key := range value.IterateMembers {
		switch key {
		case "id":
			function.id = readName(value)
		case "name":
			function.name = readName(value)
		case "response":
			visitMember(value, "error", func() { function.failed = isErrorValue(value.ReadRaw()) })
		}
	}
	return function
}

// geminiContent is one message, or one chunk of a message.
type geminiContent struct {
	role           string
	calls, results []geminiFunction
}

func readGeminiContent(value *jsonscan.Scanner) (content geminiContent) {
	for key := range value.IterateMembers {
		switch key {
		case "role":
			content.role = value.ReadString()
		case "parts":
			for range value.IterateElements {
				content.readPart(value)
			}
		}
	}
	return content
}

func (c *geminiContent) readPart(part *jsonscan.Scanner) {
	for key := range part.IterateMembers {
		switch key {
		case "functionCall", "function_call":
			// A call whose arguments are streamed has its name in the first part only.
			if call := readGeminiFunction(part); call.name != "" {
				c.calls = append(c.calls, call)
			}
		case "functionResponse", "function_response":
			c.results = append(c.results, readGeminiFunction(part))
		}
	}
}

// listGeminiToolResults pairs the results with the calls that the request repeats before them, since a result may have only a name.
func listGeminiToolResults(conversation *jsonscan.Scanner) (paired []toolResult) {
	var calls, results []geminiFunction
	previousRole := ""
	for range conversation.IterateElements {
		content := readGeminiContent(conversation)
		// A chat's history has one content for each chunk of a streamed response.
		if content.role == "model" && previousRole != "model" {
			calls, results = calls[:0], results[:0]
		}
		calls, results, previousRole = append(calls, content.calls...), append(results, content.results...), content.role
	}
	calls = calls[:min(len(calls), maxToolCalls)]
	for i := range calls {
		calls[i].id = calls[i].getCallID(i)
	}
	for _, result := range results {
		index := slices.IndexFunc(calls, func(call geminiFunction) bool { return call.id == result.id })
		if index < 0 {
			index = slices.IndexFunc(calls, func(call geminiFunction) bool { return call.name == result.name })
		}
		if index >= 0 {
			paired = append(paired, toolResult{callID: calls[index].id, failed: result.failed})
			calls = slices.Delete(calls, index, index+1)
		}
	}
	return paired
}

var geminiResponseFilter = newKeyFilter("finishReason", "blockReason", "functionCall", "error")

func classifyGeminiResponse(data []byte) eventAction {
	switch {
	case geminiResponseFilter.mayMatch(data):
		return parseEvent
	case bytes.Contains(data, []byte(`Count"`)):
		return deferEvent
	}
	return skipEvent
}

func readGeminiResponse(summary *responseSummary, response *jsonscan.Scanner) {
	for key := range response.IterateMembers {
		switch key {
		case "responseId":
			readIfEmpty(&summary.ID, response)
		case "modelVersion":
			readIfEmpty(&summary.Model, response)
		case "candidates":
			isFirst := true
			for range response.IterateElements {
				if isFirst {
					readGeminiCandidate(summary, response)
				}
				isFirst = false
			}
		case "usageMetadata":
			readGeminiUsage(summary, response)
		case "promptFeedback":
			visitMember(response, "blockReason", func() { summary.FinishReason = "content_filter" })
		case "error":
			summary.setError(response.ReadRaw())
		}
	}
}

func readGeminiCandidate(summary *responseSummary, candidate *jsonscan.Scanner) {
	for key := range candidate.IterateMembers {
		switch key {
		case "finishReason":
			summary.setFinishReason(readName(candidate))
		case "content":
			for _, call := range readGeminiContent(candidate).calls {
				summary.addToolCall(call.getCallID(len(summary.toolCalls)), call.name)
			}
		}
	}
}

// readGeminiUsage replaces the usage. promptTokenCount includes the cache, and candidatesTokenCount excludes thoughts.
func readGeminiUsage(summary *responseSummary, metadata *jsonscan.Scanner) {
	var usage event.Usage
	for key := range metadata.IterateMembers {
		switch key {
		case "promptTokenCount", "toolUsePromptTokenCount":
			usage.Input += metadata.ReadInt()
		case "cachedContentTokenCount":
			usage.CacheRead = metadata.ReadInt()
		case "thoughtsTokenCount":
			usage.Reasoning = metadata.ReadInt()
			usage.Output += usage.Reasoning
		case "candidatesTokenCount":
			usage.Output += metadata.ReadInt()
		}
	}
	if usage != (event.Usage{}) {
		summary.Usage = usage
	}
}
