package genaihttp

import "bytes"

const (
	dataPrefix    = "data:"
	byteOrderMark = "\ufeff"
)

// eventSplitter splits server-sent events, in chunks that may end anywhere. Lines end with LF or CRLF.
// It is push-based, unlike a scanner, because the caller of Read sets the pace.
type eventSplitter struct {
	// data accumulates an event that has several data lines, or that is split between chunks.
	data jsonBuffer
	// lineStart holds the first lineStartLength bytes of the current line, which show whether it is a data line.
	lineStart       [len(byteOrderMark) + len(dataPrefix)]byte
	lineStartLength int
	inDataLine      bool
}

// skipEvents returns chunk without its leading events that begin with prefix, which must end inside an event's only data line.
func (s *eventSplitter) skipEvents(chunk []byte, prefix string) []byte {
	for s.isBetweenEvents() && hasPrefix(chunk, prefix) {
		rest := chunk[len(prefix):]
		lineEnd := bytes.IndexByte(rest, '\n')
		if lineEnd < 0 || !hasPrefix(rest[lineEnd:], "\n\n") {
			break
		}
		chunk = rest[lineEnd+2:]
	}
	return chunk
}

func (s *eventSplitter) isBetweenEvents() bool {
	return s.lineStartLength == 0 && len(s.data.data) == 0
}

// cutEvent consumes chunk up to the end of an event, and returns that event's data, which is valid
// until the next call. The data is empty if the event has none, or if chunk ends first.
func (s *eventSplitter) cutEvent(chunk []byte) (data, rest []byte) {
	for {
		lineEnd := bytes.IndexByte(chunk, '\n')
		if lineEnd < 0 {
			s.appendToLine(chunk)
			return nil, nil
		}
		line := chunk[:lineEnd]
		chunk = chunk[lineEnd+1:]
		// Nearly every event has one data line and is whole in its chunk, so it needs no copy.
		if s.isBetweenEvents() {
			switch {
			case hasPrefix(line, "event:"):
				continue
			case !hasPrefix(line, dataPrefix):
			case hasPrefix(chunk, "\n"):
				return trimSpace(line[len(dataPrefix):]), chunk[1:]
			case hasPrefix(chunk, "\r\n"):
				return trimSpace(line[len(dataPrefix):]), chunk[2:]
			}
		}
		s.appendToLine(line)
		isEmptyLine := s.lineStartLength == 0 || string(s.lineStart[:s.lineStartLength]) == "\r"
		// The line end between two data lines is whitespace in JSON, and is left out.
		s.lineStartLength, s.inDataLine = 0, false
		if isEmptyLine {
			return s.takeData(), chunk
		}
	}
}

func (s *eventSplitter) appendToLine(piece []byte) {
	if !s.inDataLine {
		copiedCount := copy(s.lineStart[s.lineStartLength:], piece)
		s.lineStartLength += copiedCount
		value, isData := bytes.CutPrefix(bytes.TrimPrefix(s.lineStart[:s.lineStartLength], []byte(byteOrderMark)), []byte(dataPrefix))
		if s.inDataLine = isData; !isData {
			return
		}
		piece = piece[copiedCount-len(value):]
	}
	_, _ = s.data.Write(piece)
}

func (s *eventSplitter) takeData() []byte {
	data := trimSpace(s.data.data)
	s.data.reset()
	return data
}

func hasPrefix(data []byte, prefix string) bool {
	return len(data) >= len(prefix) && string(data[:len(prefix)]) == prefix
}

// trimSpace is [bytes.TrimSpace] for JSON, and can be inlined.
func trimSpace(data []byte) []byte {
	for len(data) > 0 && data[0] <= ' ' {
		data = data[1:]
	}
	for len(data) > 0 && data[len(data)-1] <= ' ' {
		data = data[:len(data)-1]
	}
	return data
}
