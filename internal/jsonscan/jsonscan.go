// Package jsonscan reads selected members of a JSON text in one pass, without allocating.
//
// Most bytes of a session file are strings that telemetry does not need, several levels deep. gjson scans
// them byte by byte, once for each level; a [Scanner] skips them once, with a vectorised search for the
// closing quote. It checks only the structure that it walks, and it is not recursive, so depth is not limited.
package jsonscan

import (
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/agentotel/agentotel/internal/jsonl"
)

// Scanner is positioned at one value. Each Read or Iterate method consumes that value; one of another type gives the zero result.
type Scanner struct {
	text   string
	offset int
	// Failed is set when the text is truncated or is not JSON. All later reads give zero results.
	Failed bool
}

// New returns a scanner at the start of text.
func New(text string) Scanner { return Scanner{text: text} }

// IterateMembers yields the name of each member of an object, not unescaped, with the scanner at its value.
// A value that the loop does not read is skipped, as is a comma after the last, which a manual edit leaves.
// After a break, only an enclosing break may follow.
func (s *Scanner) IterateMembers(yield func(name string) bool) {
	if !s.enter('{') {
		return
	}
	for text := s.text; !s.consumeByte('}'); {
		start := s.offset
		if start >= len(text) || text[start] != '"' {
			s.fail()
			return
		}
		end, _ := findStringEnd(text, start)
		if s.offset = end; end < 0 || !s.consumeByte(':') {
			s.fail()
			return
		}
		s.PeekByte()
		valueStart := s.offset
		if !yield(text[start+1 : end-1]) {
			return
		}
		if s.offset == valueStart {
			s.ReadRaw()
		}
		if !s.consumeByte(',') && s.PeekByte() != '}' {
			s.fail()
			return
		}
	}
}

// IterateElements is IterateMembers for an array.
func (s *Scanner) IterateElements(yield func() bool) {
	for more := s.enter('['); more && !s.consumeByte(']'); {
		start := s.offset
		if !yield() {
			return
		}
		if s.offset == start {
			s.ReadRaw()
		}
		if more = s.consumeByte(',') || s.PeekByte() == ']'; !more {
			s.fail()
		}
	}
}

// PeekByte returns the first byte of the value, or 0 at the end of the text.
func (s *Scanner) PeekByte() byte {
	for text := s.text; uint(s.offset) < uint(len(text)); s.offset++ {
		if b := text[s.offset]; b > ' ' {
			return b
		}
	}
	return 0
}

// GetRemainder returns the text from the value on, and consumes nothing.
func (s *Scanner) GetRemainder() string { return s.text[s.offset:] }

// SkipBytes consumes and returns the next byteCount bytes, which the caller has found to end with a value of the same object.
func (s *Scanner) SkipBytes(byteCount int) string {
	s.offset += byteCount
	return s.text[s.offset-byteCount : s.offset]
}

// ReadRaw returns the value as it stands in the text.
func (s *Scanner) ReadRaw() string {
	first := s.PeekByte()
	text, start, end := s.text, s.offset, s.offset
	switch first {
	case '"':
		end, _ = findStringEnd(text, start)
	case '{', '[':
		end = findContainerEnd(text, start)
	default:
		for end < len(text) && !isDelimiter[text[end]] {
			end++
		}
	}
	if end <= start {
		s.fail()
		return ""
	}
	s.offset = end
	return text[start:end]
}

// ReadString returns a string, which may share memory with the text.
func (s *Scanner) ReadString() string {
	if s.PeekByte() != '"' {
		s.ReadRaw()
		return ""
	}
	start := s.offset
	end, isPlain := findStringEnd(s.text, start)
	if end < 0 {
		s.fail()
		return ""
	}
	if s.offset = end; isPlain {
		return s.text[start+1 : end-1]
	}
	return Unquote(s.text[start:end])
}

// FindStringMember returns the first member called name of the object at scanner, as [Scanner.ReadString] does.
// It reads no further, and does not advance the caller's scanner.
func FindStringMember(scanner Scanner, name string) string {
	for member := range scanner.IterateMembers {
		if member == name {
			return scanner.ReadString()
		}
	}
	return ""
}

// CloneString returns a string, or the text of a number, that can be retained. It returns retained if that is equal.
func (s *Scanner) CloneString(retained string) string {
	if s.PeekByte() == '"' {
		return jsonl.CloneUnlessEqual(s.ReadString(), retained)
	}
	return jsonl.CloneString(s.ReadValue())
}

// ReadValue returns the value for gjson's lookups.
func (s *Scanner) ReadValue() gjson.Result { return gjson.Parse(s.ReadRaw()) }

// ReadInt returns a number without its fraction. It also accepts a number in quotes.
func (s *Scanner) ReadInt() int64 {
	raw := s.ReadRaw()
	if value, err := strconv.Atoi(raw); err == nil {
		return int64(value)
	}
	return gjson.Parse(raw).Int()
}

// ReadFloat returns a number.
func (s *Scanner) ReadFloat() float64 { return s.ReadValue().Num }

// ReadBool reports whether the value is true.
func (s *Scanner) ReadBool() bool { return s.ReadRaw() == "true" }

// ReadTime returns a time as [jsonl.ParseTimestamp] does.
func (s *Scanner) ReadTime() time.Time {
	if s.PeekByte() == '"' {
		return jsonl.ParseTimeText(s.ReadString())
	}
	return jsonl.LimitTimestamp(time.UnixMilli(s.ReadInt()))
}

// Unquote returns the string that raw encodes, or "" if raw is another kind of value.
func Unquote(raw string) string {
	if len(raw) < 2 || raw[0] != '"' {
		return ""
	}
	if strings.IndexByte(raw, '\\') < 0 {
		return raw[1 : len(raw)-1]
	}
	return gjson.Parse(raw).Str
}

func (s *Scanner) fail() { s.Failed, s.offset = true, len(s.text) }

// enter consumes the opening bracket, or else the whole value.
func (s *Scanner) enter(opening byte) bool {
	if s.PeekByte() != opening {
		s.ReadRaw()
		return false
	}
	s.offset++
	return true
}

// consumeByte consumes white space, and expected if that is next.
func (s *Scanner) consumeByte(expected byte) bool {
	if s.PeekByte() != expected {
		return false
	}
	s.offset++
	return true
}
