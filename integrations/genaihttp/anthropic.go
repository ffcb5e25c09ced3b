package genaihttp

import (
	"cmp"
	"strings"

	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/internal/jsonscan"
)

// anthropicFormat is Anthropic's Messages API.
var anthropicFormat = wireFormat{
	defaultProvider: "anthropic",
	conversationKey: "messages",
	appendToolNames: func(names []string, tool *jsonscan.Scanner) []string {
		return append(names, readNameMember(tool, "name"))
	},
	listToolResults:    listAnthropicToolResults,
	contentEventPrefix: "event: content_block_delta\n" + `data: {"type":"content_block_delta"`,
	readEvent:          readAnthropicEvent,
	readBody:           readAnthropicMessage,
}

func listAnthropicToolResults(conversation *jsonscan.Scanner) []toolResult {
	return listResultsAfterAssistant(conversation, "content", func(results []toolResult, content *jsonscan.Scanner) []toolResult {
		for range content.IterateElements {
			if block := readAnthropicBlock(content); block.blockType == "tool_result" {
				results = append(results, toolResult{callID: block.callID, failed: block.isError})
			}
		}
		return results
	})
}

type anthropicBlock struct {
	blockType, callID, toolName string
	isError                     bool
}

func readAnthropicBlock(value *jsonscan.Scanner) (block anthropicBlock) {
	for key := range value.IterateMembers {
		switch key {
		case "type":
			block.blockType = value.ReadString()
		case "id", "tool_use_id":
			block.callID = readName(value)
		case "name":
			block.toolName = readName(value)
		case "is_error":
			block.isError = value.ReadBool()
		}
	}
	return block
}

// readAnthropicEvent needs no type for a member, since each of these occurs in one type of event only.
func readAnthropicEvent(summary *responseSummary, streamEvent *jsonscan.Scanner) {
	start := *streamEvent
	for key := range streamEvent.IterateMembers {
		switch key {
		case "type":
			switch streamEvent.ReadString() {
			case "message_stop":
				summary.ended = true
			case "error":
				summary.setError(start.ReadRaw())
			}
		case "message":
			readAnthropicMessage(summary, streamEvent)
		case "content_block":
			readAnthropicToolCall(summary, streamEvent)
		case "delta":
			summary.setFinishReason(readNameMember(streamEvent, "stop_reason"))
		case "usage":
			readAnthropicUsage(summary, streamEvent)
		}
	}
}

func readAnthropicMessage(summary *responseSummary, message *jsonscan.Scanner) {
	for key := range message.IterateMembers {
		switch key {
		case "id":
			readIfEmpty(&summary.ID, message)
		case "model":
			readIfEmpty(&summary.Model, message)
		case "error":
			summary.setError(message.ReadRaw())
		case "stop_reason":
			summary.setFinishReason(readName(message))
		case "usage":
			readAnthropicUsage(summary, message)
		case "content":
			for range message.IterateElements {
				readAnthropicToolCall(summary, message)
			}
		}
	}
}

func readAnthropicToolCall(summary *responseSummary, value *jsonscan.Scanner) {
	if block := readAnthropicBlock(value); block.blockType == "tool_use" {
		summary.addToolCall(block.callID, block.toolName)
	}
}

func readAnthropicUsage(summary *responseSummary, reported *jsonscan.Scanner) {
	_, iterations := mergeAnthropicUsage(&summary.Usage, reported)
	if !strings.HasPrefix(iterations, "[") {
		return
	}
	summary.compactionUsage = event.Usage{}
	scanner := jsonscan.New(iterations)
	for range scanner.IterateElements {
		var usage event.Usage
		if iterationType, _ := mergeAnthropicUsage(&usage, &scanner); iterationType == "compaction" {
			summary.compactionUsage.Add(usage)
		}
	}
}

// mergeAnthropicUsage updates the counts that reported has. They are cumulative, and input_tokens excludes the cache.
// reported is a message's usage, which may have an array of iterations, or one iteration, which has a type.
func mergeAnthropicUsage(usage *event.Usage, reported *jsonscan.Scanner) (iterationType, iterations string) {
	// A count of 0 changes nothing, since some gateways repeat the input counts as 0 in message_delta.
	uncachedInput := usage.Input - usage.CacheRead - usage.CacheWrite
	for key := range reported.IterateMembers {
		switch key {
		case "input_tokens":
			uncachedInput = cmp.Or(reported.ReadInt(), uncachedInput)
		case "cache_read_input_tokens":
			usage.CacheRead = cmp.Or(reported.ReadInt(), usage.CacheRead)
		case "cache_creation_input_tokens":
			usage.CacheWrite = cmp.Or(reported.ReadInt(), usage.CacheWrite)
		case "cache_creation":
			usage.CacheWrite1h = cmp.Or(readIntMember(reported, "ephemeral_1h_input_tokens"), usage.CacheWrite1h)
		case "output_tokens":
			usage.Output = cmp.Or(reported.ReadInt(), usage.Output)
		case "output_tokens_details":
			usage.Reasoning = cmp.Or(readIntMember(reported, "thinking_tokens"), usage.Reasoning)
		case "type":
			iterationType = reported.ReadString()
		case "iterations":
			iterations = reported.ReadRaw()
		}
	}
	usage.Input = uncachedInput + usage.CacheRead + usage.CacheWrite
	return iterationType, iterations
}
