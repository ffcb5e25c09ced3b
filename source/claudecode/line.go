package claudecode

import (
	"cmp"
	"strings"
	"time"

	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/internal/jsonscan"
)

// line is what is read of a line of a transcript or a stream. The two formats have the same
// messages, and spell the other members differently. Its strings share memory with the line's text.
type line struct {
	kind, subtype string
	uuid          string
	time          time.Time
	sessionID     string
	message       message
	// isGenerated marks a user message that Claude Code wrote itself.
	isGenerated, isCompactSummary bool
	isAPIError                    bool
	errorStatus                   int
	// rawError is a string or an object.
	rawError                     string
	rawToolResult, rawModelUsage string

	// These are only in a transcript.
	isStored                   bool
	workingDirectory, version  string
	parentUUID, agentID        string
	isSidechain                bool
	promptID                   string
	attemptID, querySource     string
	requestedModel             string
	originSessionID, agentType string
	toolCallEnded              string
	isDenied                   bool
	costUSD                    float64

	// This is only in a stream.
	parentCallID string
}

// parse reads text into l, and reports whether it is well-formed as far as it was read.
func (l *line) parse(text string) bool {
	*l = line{message: message{blocks: l.message.blocks[:0]}}
	scanner := jsonscan.New(text)
	for name := range scanner.IterateMembers {
		switch name {
		case "attachment":
			l.kind = name
			return true
		case "type":
			l.kind = scanner.ReadString()
			if ignoredTypes[l.kind] || strings.HasPrefix(l.kind, "api-request-") {
				return true // some of these repeat whole messages
			}
		case "toolUseResult":
			// It repeats the result, so the rest of a successful result's line is read only if it can name a sub-agent.
			if l.hasOnlySuccessfulResults() && !mayNameSubagent(scanner) {
				return true
			}
			l.rawToolResult = scanner.ReadRaw()
		case "params":
			isComplete := l.kind != "" && l.attemptID != "" && l.querySource != "" && !l.time.IsZero()
			for name := range scanner.IterateMembers {
				if name == "model" {
					if l.requestedModel = scanner.ReadString(); isComplete {
						return true
					}
				}
			}
		case "message":
			l.message.parse(&scanner)
		default:
			l.parseMember(name, &scanner)
		}
	}
	return !scanner.Failed
}

// startsStream reports whether l is of a kind that begins a stream, and that a transcript does not have.
func (l *line) startsStream() bool {
	return !l.isStored && l.sessionID != "" && l.subtype != "" && (l.kind == "system" || l.kind == "result")
}

// hasOnlySuccessfulResults reports whether l already has all that is needed of a line with results.
func (l *line) hasOnlySuccessfulResults() bool {
	blocks := l.message.blocks
	return l.kind == "user" && l.uuid != "" && !l.time.IsZero() && len(blocks) == 1 && blocks[0].kind == "tool_result" && !blocks[0].isError
}

// mayNameSubagent looks at the first member of a toolUseResult, without advancing the caller's scanner.
func mayNameSubagent(scanner jsonscan.Scanner) bool {
	for name := range scanner.IterateMembers {
		return name != "stdout" && name != "type" && name != "filePath" && name != "mode" && name != "filenames"
	}
	return false
}

func (l *line) parseMember(name string, scanner *jsonscan.Scanner) {
	switch name {
	case "subtype":
		l.subtype = scanner.ReadString()
	case "uuid":
		l.uuid = scanner.ReadString()
	case "timestamp", "written_at":
		l.time = scanner.ReadTime()
	case "sessionId":
		l.sessionID, l.isStored = scanner.ReadString(), true
	case "session_id":
		l.sessionID = cmp.Or(l.sessionID, scanner.ReadString())
	case "modelUsage":
		l.rawModelUsage = scanner.ReadRaw()
	case "isMeta", "isSynthetic", "isReplay":
		l.isGenerated = scanner.ReadBool() || l.isGenerated
	case "isCompactSummary":
		l.isCompactSummary = scanner.ReadBool()
	case "isApiErrorMessage", "is_api_error_message":
		l.isAPIError = scanner.ReadBool()
	case "apiErrorStatus", "api_error_status", "error_status":
		l.errorStatus = int(scanner.ReadInt())
	case "error":
		l.rawError = scanner.ReadRaw()
	case "cwd":
		l.workingDirectory = scanner.ReadString()
	case "version":
		l.version = scanner.ReadString()
	case "parentUuid":
		l.parentUUID = scanner.ReadString()
	case "agentId":
		l.agentID = scanner.ReadString()
	case "isSidechain":
		l.isSidechain = scanner.ReadBool()
	case "turnPromptId":
		l.promptID = scanner.ReadString()
	case "id":
		l.attemptID = scanner.ReadString()
	case "querySource":
		l.querySource = scanner.ReadString()
	case "requestedModel":
		l.requestedModel = scanner.ReadString()
	case "requestSessionId":
		l.originSessionID = scanner.ReadString()
	case "attributionAgent", "subagent_type":
		l.agentType = scanner.ReadString()
	case "toolCallEnded":
		l.toolCallEnded = scanner.ReadString()
	case "toolDenialKind":
		l.isDenied = true
	case "costUSD":
		l.costUSD = scanner.ReadFloat()
	case "parent_tool_use_id":
		l.parentCallID = scanner.ReadString()
	}
}

// message is a message of the Anthropic API. Claude Code writes a line for each block of a response.
type message struct {
	id, model, stopReason string
	usage                 event.Usage
	hasUsage              bool
	blocks                []block
}

type block struct {
	kind string
	// callID is for tool_use and tool_result.
	callID, toolName string
	// raw is the JSON of a text, of a call's input or of a result's content.
	raw     string
	isError bool
}

func (m *message) parse(scanner *jsonscan.Scanner) {
	for name := range scanner.IterateMembers {
		switch name {
		case "id":
			m.id = scanner.ReadString()
		case "model":
			m.model = scanner.ReadString()
		case "stop_reason":
			m.stopReason = scanner.ReadString()
		case "usage":
			m.usage, m.hasUsage = parseUsage(scanner)
		case "content":
			if scanner.PeekByte() == '"' {
				m.blocks = append(m.blocks, block{kind: "text", raw: scanner.ReadRaw()})
				continue
			}
			for range scanner.IterateElements {
				m.blocks = append(m.blocks, parseBlock(scanner))
			}
		}
	}
}

func parseBlock(scanner *jsonscan.Scanner) (b block) {
	for name := range scanner.IterateMembers {
		switch name {
		case "type":
			b.kind = scanner.ReadString()
		case "id", "tool_use_id":
			b.callID = scanner.ReadString()
		case "name":
			b.toolName = scanner.ReadString()
		case "text", "input", "content":
			b.raw = scanner.ReadRaw()
		case "is_error":
			b.isError = scanner.ReadBool()
		}
	}
	return b
}
