package genaihttp

import (
	"cmp"

	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/internal/jsonscan"
)

// chatCompletionsFormat is OpenAI's Chat Completions API, which most other providers and local servers also offer.
var chatCompletionsFormat = wireFormat{
	defaultProvider: "openai",
	conversationKey: "messages",
	appendToolNames: func(names []string, tool *jsonscan.Scanner) []string {
		_, name := readChatTool(tool)
		return append(names, name)
	},
	listToolResults: listChatToolResults,
	classifyEvent:   classifyChatChunk,
	readEvent:       readChatCompletion,
	readBody:        readChatCompletion,
}

// readChatTool reads a tool's declaration or a call of it.
func readChatTool(tool *jsonscan.Scanner) (callID, name string) {
	for key := range tool.IterateMembers {
		switch key {
		case "id":
			callID = readName(tool)
		case "function", "custom":
			name = cmp.Or(name, readNameMember(tool, "name"))
		}
	}
	return callID, name
}

func listChatToolResults(conversation *jsonscan.Scanner) []toolResult {
	return listResultsAfterAssistant(conversation, "tool_call_id", func(results []toolResult, value *jsonscan.Scanner) []toolResult {
		if callID := readName(value); callID != "" {
			return append(results, toolResult{callID: callID})
		}
		return results
	})
}

// chatChunkFilter has "name" for tool calls, since only the first delta of one has a name.
var chatChunkFilter = newKeyFilter("finish_reason", "usage", "error", "name")

func classifyChatChunk(data []byte) eventAction {
	if chatChunkFilter.mayMatch(data) {
		return parseEvent
	}
	return skipEvent
}

// readChatCompletion reads a response or a chunk of one.
func readChatCompletion(summary *responseSummary, completion *jsonscan.Scanner) {
	for key := range completion.IterateMembers {
		switch key {
		case "id":
			readIfEmpty(&summary.ID, completion)
		case "model":
			readIfEmpty(&summary.Model, completion)
		case "error":
			summary.setError(completion.ReadRaw())
		case "choices":
			for range completion.IterateElements {
				readChatChoice(summary, completion)
			}
		case "usage":
			readOpenAIUsage(summary, completion)
		}
	}
}

func readChatChoice(summary *responseSummary, choice *jsonscan.Scanner) {
	for key := range choice.IterateMembers {
		switch key {
		case "finish_reason":
			summary.setFinishReason(readName(choice))
		case "message", "delta":
			visitMember(choice, "tool_calls", func() {
				for range choice.IterateElements {
					summary.addToolCall(readChatTool(choice))
				}
			})
		}
	}
}

// readOpenAIUsage replaces the usage with that of either OpenAI API, unless reported is null.
func readOpenAIUsage(summary *responseSummary, reported *jsonscan.Scanner) {
	if reported.PeekByte() != '{' {
		return
	}
	var usage event.Usage
	var totalTokens int64
	// Some compatible servers send the keys of both APIs, with 0 for those of one.
	for key := range reported.IterateMembers {
		switch key {
		case "prompt_tokens", "input_tokens":
			usage.Input = cmp.Or(usage.Input, reported.ReadInt())
		case "prompt_tokens_details", "input_tokens_details":
			for detailKey := range reported.IterateMembers {
				switch detailKey {
				case "cached_tokens":
					usage.CacheRead = cmp.Or(usage.CacheRead, reported.ReadInt())
				case "cache_write_tokens":
					usage.CacheWrite = cmp.Or(usage.CacheWrite, reported.ReadInt())
				}
			}
		case "prompt_cache_hit_tokens":
			usage.CacheRead = cmp.Or(usage.CacheRead, reported.ReadInt())
		case "completion_tokens", "output_tokens":
			usage.Output = cmp.Or(usage.Output, reported.ReadInt())
		case "completion_tokens_details", "output_tokens_details":
			usage.Reasoning = cmp.Or(usage.Reasoning, readIntMember(reported, "reasoning_tokens"))
		case "total_tokens":
			totalTokens = reported.ReadInt()
		case "cost": // from OpenRouter
			usage.CostUSD = reported.ReadFloat()
		}
	}
	// Some compatible servers count reasoning only in total_tokens.
	usage.Output = max(usage.Output, totalTokens-usage.Input)
	summary.Usage = usage
}
