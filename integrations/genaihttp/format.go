package genaihttp

import (
	"slices"
	"strings"

	"github.com/agentotel/agentotel/adapter"
	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/integrations/internal/binding"
	"github.com/agentotel/agentotel/internal/jsonscan"
)

// wireFormat reads one API's requests and responses. Members may come in any order.
type wireFormat struct {
	defaultProvider string
	// conversationKey is the member of a request that holds its messages.
	conversationKey string
	// appendToolNames appends the names that one element of a request's "tools" declares.
	appendToolNames func(names []string, tool *jsonscan.Scanner) []string
	// listToolResults returns the results that follow the model's last message.
	listToolResults func(conversation *jsonscan.Scanner) []toolResult
	// Nearly all events have only content. contentEventPrefix and classifyEvent, which are optional, keep those from being parsed.
	// contentEventPrefix is how the provider begins one, up to its type. An event that is spelled otherwise is parsed.
	contentEventPrefix string
	classifyEvent      func(data []byte) eventAction
	// readEvent reads the data of one server-sent event, and readBody a response that is not streamed.
	readEvent, readBody func(summary *responseSummary, document *jsonscan.Scanner)
}

// eventAction is what to do with an event's data.
type eventAction int

const (
	parseEvent eventAction = iota
	// skipEvent is for an event that has only content.
	skipEvent
	// deferEvent is for an event that has content and the usage so far. It is parsed only if no later event has the usage.
	deferEvent
)

// maxToolCalls bounds the tool calls that are kept for one response.
const maxToolCalls = 1024

// responseSummary is what has been read of a response so far. Its strings are copies, since a document may be in the caller's buffer.
type responseSummary struct {
	adapter.Response
	toolCalls []binding.ToolCall
	// compactionUsage is that of a compaction by the provider, which Usage does not include.
	compactionUsage event.Usage
	// ended is true after the event that terminates a stream.
	ended bool
	// err is an error that the provider sent with a successful status.
	err error
}

// readIfEmpty keeps the first id or model that a response gives.
func readIfEmpty(field *string, value *jsonscan.Scanner) {
	if *field == "" {
		*field = strings.Clone(readName(value))
	}
}

func (s *responseSummary) setFinishReason(reason string) {
	if reason != "" {
		s.FinishReason = strings.Clone(reason)
	}
}

// setError ends the response if providerError is the JSON of an object or of a message.
func (s *responseSummary) setError(providerError string) {
	if isErrorValue(providerError) {
		s.err, s.ended = adapter.NewResponseError(0, providerError), true
	}
}

func isErrorValue(raw string) bool { return strings.HasPrefix(raw, "{") || jsonscan.Unquote(raw) != "" }

// addToolCall ignores a call that the stream has already announced.
func (s *responseSummary) addToolCall(id, name string) {
	hasID := func(call binding.ToolCall) bool { return call.ID == id }
	if id != "" && len(s.toolCalls) < maxToolCalls && !slices.ContainsFunc(s.toolCalls, hasID) {
		s.toolCalls = append(s.toolCalls, binding.ToolCall{ID: strings.Clone(id), Name: strings.Clone(name)})
	}
}
