package opencode

import (
	"cmp"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/internal/errorclass"
	"github.com/agentotel/agentotel/internal/jsonscan"
	"github.com/agentotel/agentotel/source/internal/runbuilder"
)

// message is a message with its parts, from any of the formats. It retains none of the text that it was parsed from.
type message struct {
	id, parentID       string
	isAssistant        bool
	created, completed time.Time

	// These describe a user message. Synthetic text is opencode's own.
	hasUserInput   bool
	isShellCommand bool
	compaction     event.CompactionReason
	prompt         []event.Content

	// These describe an assistant message. isSummary marks a compaction's request.
	isSummary              bool
	agent, provider, model string
	// total is used only if the message has no steps.
	total stepResult
	steps []*step
	messageError
}

// messageError is why a message's last request did not succeed.
type messageError struct {
	failure    event.Failure
	isAborted  bool
	httpStatus int
	errorText  []event.Content
}

// step is one response: the parts from a step-start to a step-finish. A message has several after a disconnect, and in old versions.
type step struct {
	stepResult
	// hasStarted is false for tool calls that opencode made without a request.
	hasStarted, hasFinished bool
	// firstByte and finished are zero if the part's id has no time.
	firstByte, finished time.Time
	// lastOutput is the latest time at which the model was seen writing.
	lastOutput time.Time
	reply      []event.Content
	calls      []*toolCall
}

type stepResult struct {
	finishReason string
	usage        event.Usage
}

// parseMessage reads the members that do not depend on the parts. ok is false if data has no known role or no time.
func parseMessage(id, data string, captures event.ContentKind) (_ *message, ok bool) {
	m, scanner := &message{id: strings.Clone(id)}, jsonscan.New(data)
	var role string
	var usage storedUsage
	for name := range scanner.IterateMembers {
		switch name {
		case "role":
			role = scanner.ReadString()
		case "parentID":
			m.parentID = strings.Clone(scanner.ReadString())
		case "time":
			m.created, m.completed = scanTimeRange(&scanner)
		case "summary": // an object in a user message
			m.isSummary = scanner.ReadBool()
		case "agent", "mode":
			m.agent = strings.Clone(scanner.ReadString())
		case "providerID":
			m.provider = strings.Clone(scanner.ReadString())
		case "modelID":
			m.model = strings.Clone(scanner.ReadString())
		case "finish":
			m.total.finishReason = strings.Clone(scanner.ReadString())
		case "tokens":
			usage.scanTokens(&scanner)
		case "cost":
			usage.costUSD = scanner.ReadFloat()
		case "error":
			m.messageError = parseError(gjson.Parse(scanner.ReadRaw()), captures)
		}
	}
	m.isAssistant, m.total.usage = role == "assistant", usage.normalize(m.model)
	return m, (m.isAssistant || role == "user") && !m.created.IsZero() && !scanner.Failed
}

// scanTimeRange reads the time member of a message, a part or a tool's state.
func scanTimeRange(scanner *jsonscan.Scanner) (start, end time.Time) {
	for name := range scanner.IterateMembers {
		switch name {
		case "start", "created":
			start = scanner.ReadTime()
		case "end", "completed":
			end = scanner.ReadTime()
		}
	}
	return start, end
}

func parseError(value gjson.Result, captures event.ContentKind) (parsed messageError) {
	text := value.Get("data.message").Str
	switch name := value.Get("name").Str; name {
	case "":
		return parsed
	case "MessageAbortedError":
		return messageError{isAborted: true}
	case "MessageOutputLengthError":
		parsed.failure = event.FailureMaxTokens
	case "ContextOverflowError":
		parsed.failure = event.FailureContextOverflow
	case "ProviderAuthError":
		parsed.failure = event.FailureAuth
	default:
		parsed.failure, parsed.httpStatus = errorclass.Classify(int(value.Get("data.statusCode").Int()), text)
	}
	parsed.errorText = runbuilder.AppendContent(nil, captures, event.ErrorText, func() string { return text })
	return parsed
}

// getResult returns how the last response of m finished.
func (m *message) getResult() (finishReason string, calls []*toolCall) {
	if len(m.steps) == 0 {
		return m.total.finishReason, nil
	}
	last := m.steps[len(m.steps)-1]
	return cmp.Or(last.finishReason, m.total.finishReason), last.calls
}
