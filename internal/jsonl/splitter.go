// Package jsonl reads JSON Lines as agents write them and as people save them: with a byte order
// mark, any line ends, two objects on a line, an oversized line or a truncated last one.
package jsonl

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"unsafe"
)

const (
	// MaxLineBytes is the longest line that is read unchanged. A longer one is rewritten with its
	// long strings truncated, which retains its type, ids and numbers, so memory use is bounded.
	MaxLineBytes = 2 << 20
	// oversizedLineBytes is the length above which a line counts as oversized, even if only text was removed from it.
	oversizedLineBytes = 64 << 20
	// streamSearchBytes is more than the header with which a stream begins.
	streamSearchBytes = 1 << 10
	// maxPieceBytes is how much input is appended to a partial line at a time.
	maxPieceBytes = 256 << 10
)

// Counts has the fields of source.Counts, and converts to it.
type Counts struct{ Lines, Unknown, Malformed, Oversized int64 }

// Object is one top-level JSON object.
type Object struct {
	// Text begins with { and ends with }. It is validated only if it had no line end, so a reader that misses
	// a required member should call [IsValid]. It is valid only during the call: see [CloneString].
	Text string
	// Offset is where the object's line begins in the input.
	Offset int64
}

// Splitter splits bytes into objects. It is for one goroutine at a time.
type Splitter struct {
	OnObject func(Object)
	// OnMalformed, if set, gets each line that is counted as malformed.
	OnMalformed func(text string)
	// IsStream limits the search for a second object to both ends of a long line, which saves reading all of
	// it. The object that follows a killed writer's in a stream is the next writer's short header.
	IsStream bool
	// Counts.Unknown is for OnObject to increment, which may also add to Counts.Malformed.
	Counts Counts
	// Offset is the end of the last line that had a line end.
	Offset int64

	// partial is the start of a line whose end has not come, and partialBytes its length in the input.
	partial      []byte
	partialBytes int64
	// truncator is set once that line is longer than MaxLineBytes.
	truncator *lineTruncator
}

// Write takes the next bytes, split anywhere. It always takes all of them.
func (s *Splitter) Write(data []byte) (int, error) {
	for rest := data; len(rest) > 0; {
		end := bytes.IndexByte(rest, '\n')
		switch {
		case end < 0:
			s.appendPartialLine(rest)
			return len(data), nil
		case s.partialBytes == 0 && end <= MaxLineBytes:
			s.readLine(unsafeString(rest[:end]), false)
			s.Offset += int64(end) + 1
		default:
			s.appendPartialLine(rest[:end])
			lineBytes := s.partialBytes + 1
			s.finishPartialLine(false)
			s.Offset += lineBytes
		}
		rest = rest[end+1:]
	}
	return len(data), nil
}

// Flush reads a last line that has no line end. Offset stays before that line, which may still be growing.
func (s *Splitter) Flush() { s.finishPartialLine(true) }

func (s *Splitter) appendPartialLine(data []byte) {
	for piece := range slices.Chunk(data, maxPieceBytes) {
		s.partialBytes += int64(len(piece))
		if s.truncator == nil && len(s.partial)+len(piece) > MaxLineBytes {
			s.freeBuffer()
		}
		if s.truncator != nil {
			s.partial = s.truncator.append(s.partial, piece)
			continue
		}
		if required := len(s.partial) + len(piece); required > cap(s.partial) {
			// append grows a large slice by a quarter, which would copy a long line five times over.
			s.partial = append(make([]byte, 0, min(4*required, MaxLineBytes)), s.partial...)
		}
		s.partial = append(s.partial, piece...)
	}
}

// freeBuffer leaves at least maxPieceBytes free in s.partial, or starts the truncator.
func (s *Splitter) freeBuffer() {
	// A file whose lines end in a bare CR arrives as one line.
	if end := bytes.LastIndexByte(s.partial, '\r'); end >= maxPieceBytes {
		s.readLine(unsafeString(s.partial[:end]), true)
		s.partial = append(s.partial[:0], s.partial[end:]...)
		return
	}
	s.truncator = &lineTruncator{}
	s.partial = s.truncator.append(s.partial[:0], s.partial) // in place: the output never overtakes the input
}

func (s *Splitter) finishPartialLine(mayBeTruncated bool) {
	if s.truncator != nil && (s.truncator.lostValues || s.partialBytes > oversizedLineBytes) {
		s.Counts.Oversized++
	}
	s.readLine(unsafeString(s.partial), mayBeTruncated)
	s.partial, s.partialBytes, s.truncator = s.partial[:0], 0, nil
}

func (s *Splitter) readLine(line string, mayBeTruncated bool) {
	if line = trimLine(line); line == "" {
		return
	}
	// A writer that was killed before its line end leaves the next writer's object on the same line.
	for searchesAll := !s.IsStream || len(line) <= 2*streamSearchBytes; line[0] == '{'; searchesAll = true {
		var next int
		if searchesAll {
			next = indexNextObject(line, 0)
		} else if next = indexNextObject(line[:streamSearchBytes], 0); next < 0 {
			next = indexNextObject(line, len(line)-streamSearchBytes)
		}
		if next < 0 {
			break
		}
		s.readObject(trimLine(line[:next]), true)
		line = line[next:]
	}
	s.readObject(line, mayBeTruncated)
}

func trimLine(line string) string {
	const byteOrderMark = "\ufeff"
	return strings.TrimSpace(strings.TrimSuffix(strings.TrimPrefix(line, byteOrderMark), byteOrderMark))
}

func (s *Splitter) readObject(text string, mayBeTruncated bool) {
	s.Counts.Lines++
	if text = strings.TrimSuffix(text, ","); strings.HasPrefix(text, "{") && strings.HasSuffix(text, "}") && (!mayBeTruncated || IsValid(text)) {
		s.OnObject(Object{text, s.Offset})
		return
	}
	s.Counts.Malformed++
	if s.OnMalformed != nil {
		s.OnMalformed(text)
	}
}

// IsValid reports whether text is JSON. It uses encoding/json because that limits nesting, where gjson's
// check would overflow the stack. It accepts a comma after the last member, as a manual edit leaves.
func IsValid(text string) bool {
	if members, found := strings.CutSuffix(text, ",}"); found {
		text = members + "}"
	}
	return json.Valid(unsafe.Slice(unsafe.StringData(text), len(text)))
}

// unsafeString avoids a copy of each line. Readers clone whatever they retain.
func unsafeString(line []byte) string { return unsafe.String(unsafe.SliceData(line), len(line)) }
