package codex

import (
	"time"

	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/internal/jsonscan"
)

// line is what is read of a line of a rollout. Its strings share memory with the line's text.
type line struct {
	kind    string
	time    time.Time
	ordinal int64
	// hasOrdinal is false in older versions.
	hasOrdinal bool

	// The rest is from the payload.
	payloadKind, turnID, role string
	model, responseID         string
	callID, name, namespace   string
	hasAttribution            bool
	// rawContent is the JSON of a message's text, or of a call's arguments or output.
	rawContent                  string
	rawUsage, rawItem, rawError string
	start, end                  time.Time
}

// parseLine reports whether text is well-formed as far as it was read.
func parseLine(text string) (l line, ok bool) {
	scanner := jsonscan.New(text)
	for name := range scanner.IterateMembers {
		switch name {
		case "timestamp":
			l.time = scanner.ReadTime()
		case "ordinal":
			l.ordinal, l.hasOrdinal = scanner.ReadInt(), true
		case "type":
			if l.kind = scanner.ReadString(); l.kind == "world_state" {
				return l, true
			}
		case "payload":
			for name := range scanner.IterateMembers {
				l.parsePayloadMember(name, &scanner)
			}
		}
	}
	return l, !scanner.Failed
}

func (l *line) parsePayloadMember(name string, scanner *jsonscan.Scanner) {
	switch name {
	case "type":
		l.payloadKind = scanner.ReadString()
	case "turn_id":
		l.turnID = scanner.ReadString()
	case "turn_attribution":
		l.hasAttribution = scanner.PeekByte() == '{'
	case "role":
		l.role = scanner.ReadString()
	case "model":
		l.model = scanner.ReadString()
	case "response_id":
		l.responseID = scanner.ReadString()
	case "call_id":
		l.callID = scanner.ReadString()
	case "name":
		l.name = scanner.ReadString()
	case "namespace":
		l.namespace = scanner.ReadString()
	case "content", "message", "arguments", "input", "action", "output":
		l.rawContent = scanner.ReadRaw()
	case "usage", "info":
		l.rawUsage = scanner.ReadRaw()
	case "item":
		l.rawItem = scanner.ReadRaw()
	case "error":
		l.rawError = scanner.ReadRaw()
	case "started_at_ms":
		l.start = scanner.ReadTime()
	case "completed_at_ms":
		l.end = scanner.ReadTime()
	}
}

// parseUsage reads a usage object, whose input includes the cache and whose output includes reasoning.
func parseUsage(raw string) (usage event.Usage, found bool) {
	scanner := jsonscan.New(raw)
	for name := range scanner.IterateMembers {
		switch name {
		case "input_tokens":
			usage.Input, found = scanner.ReadInt(), true
		case "cached_input_tokens":
			usage.CacheRead = scanner.ReadInt()
		case "cache_write_input_tokens":
			usage.CacheWrite = scanner.ReadInt()
		case "output_tokens":
			usage.Output = scanner.ReadInt()
		case "reasoning_output_tokens":
			usage.Reasoning = scanner.ReadInt()
		}
	}
	return usage, found
}
