package opencode

import (
	"strconv"
	"strings"
	"time"

	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/internal/jsonscan"
	"github.com/agentotel/agentotel/source/internal/runbuilder"
)

// part has the members of one part. It is valid as long as the part's text.
type part struct {
	id, partType, tool, callID, reason   string
	isSynthetic, isAutomatic, isOverflow bool
	// text is raw JSON.
	text  string
	end   time.Time
	state toolState
	usage storedUsage
}

// parsePart takes id from data if that has one: the database stores it in a column. The type is empty if data is malformed.
func parsePart(id, data string) part {
	p, scanner := part{id: id}, jsonscan.New(data)
	for name := range scanner.IterateMembers {
		switch name {
		case "id":
			p.id = scanner.ReadString()
		case "type":
			p.partType = scanner.ReadString()
		case "tool":
			p.tool = scanner.ReadString()
		case "callID":
			p.callID = scanner.ReadString()
		case "reason":
			p.reason = scanner.ReadString()
		case "synthetic":
			p.isSynthetic = scanner.ReadBool()
		case "auto":
			p.isAutomatic = scanner.ReadBool()
		case "overflow":
			p.isOverflow = scanner.ReadBool()
		case "text":
			p.text = scanner.ReadRaw()
		case "time":
			_, p.end = scanTimeRange(&scanner)
		case "state":
			p.state = scanToolState(&scanner)
		case "tokens":
			p.usage.scanTokens(&scanner)
		case "cost":
			p.usage.costUSD = scanner.ReadFloat()
		}
	}
	if scanner.Failed {
		return part{}
	}
	return p
}

func (p *part) getText() string { return jsonscan.Unquote(p.text) }

// addPart takes the parts in the order of their ids, and reports whether the type of p is known.
func (m *message) addPart(p *part, captures event.ContentKind) bool {
	switch p.partType {
	case "text", "reasoning":
		m.addText(p, captures)
	case "file", "agent", "subtask":
		m.hasUserInput = true
	case "compaction":
		m.compaction = getCompactionReason(p)
	case "step-start":
		m.steps = append(m.steps, &step{hasStarted: true, firstByte: parseIDTime(p.id, m.created)})
	case "step-finish":
		s := m.getCurrentStep()
		s.hasStarted, s.hasFinished, s.finished = true, true, parseIDTime(p.id, m.created)
		s.stepResult = stepResult{strings.Clone(p.reason), p.usage.normalize(m.model)}
	case "tool":
		s, call := m.getCurrentStep(), newToolCall(p, m.created, captures)
		s.calls = append(s.calls, call)
		s.recordOutput(call.Start)
	case "snapshot", "patch", "retry":
	default:
		return false
	}
	return true
}

func getCompactionReason(p *part) event.CompactionReason {
	switch {
	case p.isOverflow:
		return event.CompactionOverflow
	case p.isAutomatic:
		return event.CompactionThreshold
	}
	return event.CompactionManual
}

func (m *message) addText(p *part, captures event.ContentKind) {
	switch {
	case m.isAssistant:
		s := m.getCurrentStep()
		if s.recordOutput(p.end); p.partType == "text" {
			s.reply = runbuilder.JoinContent(s.reply, captures, event.Replies, p.getText)
		}
	case p.isSynthetic:
		m.isShellCommand = m.isShellCommand || p.text == `"The following tool was executed by the user"`
	default:
		m.hasUserInput = true
		m.prompt = runbuilder.AppendContent(m.prompt, captures, event.Prompts, p.getText)
	}
}

func (m *message) getCurrentStep() *step {
	if len(m.steps) == 0 {
		m.steps = append(m.steps, &step{})
	}
	return m.steps[len(m.steps)-1]
}

func (s *step) recordOutput(outputTime time.Time) {
	if outputTime.After(s.lastOutput) {
		s.lastOutput = outputTime
	}
}

// parseIDTime returns the creation time in the id of a message or part, or the zero time if it has none within
// a day of reference. The id's 12 hexadecimal digits are the low 36 bits of Unix milliseconds and a 12-bit counter.
func parseIDTime(id string, reference time.Time) time.Time {
	const prefixLength, digitCount, counterBits, timeBits = len("msg_"), 12, 12, 36
	if len(id) < prefixLength+digitCount {
		return time.Time{}
	}
	value, err := strconv.ParseInt(id[prefixLength:prefixLength+digitCount], 16, 64)
	// The shifts extend the sign of the difference modulo 2^timeBits.
	offsetMilliseconds := (value>>counterBits - reference.UnixMilli()) << (64 - timeBits) >> (64 - timeBits)
	if offset := time.Duration(offsetMilliseconds) * time.Millisecond; err == nil && offset.Abs() < 24*time.Hour && !reference.IsZero() {
		return reference.Add(offset)
	}
	return time.Time{}
}
