package genaihttp

import "bytes"

const (
	// maxVerbatimBytes is the size up to which a document is kept as it is.
	maxVerbatimBytes = 64 << 10
	// maxStringBytes is longer than any id or name.
	maxStringBytes = 512
	// maxDocumentBytes bounds a document after its long strings were emptied.
	maxDocumentBytes = 4 << 20
)

// jsonBuffer accumulates one JSON document in bounded memory. It empties the long strings of a large
// document, such as text and images, because the usage comes after them and truncation would lose it.
type jsonBuffer struct {
	data []byte
	// overflowed is true if the end of the document was discarded.
	overflowed bool

	compacting bool
	inString   bool
	// stringStart is the index in data of the open string's content, and stringBytes its length in the input.
	stringStart, stringBytes int
	// escaped is true if the open string so far ends with an odd number of backslashes.
	escaped bool
}

// Write appends chunk, which may end anywhere. It never fails.
func (b *jsonBuffer) Write(chunk []byte) (int, error) {
	if !b.compacting {
		if len(b.data)+len(chunk) <= maxVerbatimBytes {
			b.data = append(b.data, chunk...)
			return len(chunk), nil
		}
		verbatim := b.data
		b.data, b.compacting = nil, true
		b.appendCompacted(verbatim)
	}
	b.appendCompacted(chunk)
	return len(chunk), nil
}

func (b *jsonBuffer) appendCompacted(chunk []byte) {
	for len(chunk) > 0 && !b.overflowed {
		segment, rest, hasQuote := bytes.Cut(chunk, []byte{'"'})
		withQuote := chunk[:len(chunk)-len(rest)]
		chunk = rest
		if !b.inString {
			b.appendBounded(withQuote)
			b.inString, b.stringStart, b.stringBytes = hasQuote, len(b.data), 0
			continue
		}

		backslashCount := len(segment) - len(bytes.TrimRight(segment, `\`))
		b.escaped = (backslashCount%2 == 1) != (b.escaped && backslashCount == len(segment))
		if hasQuote {
			b.inString, b.escaped = b.escaped, false
		}
		if b.stringBytes += len(withQuote); b.stringBytes <= maxStringBytes {
			b.appendBounded(withQuote)
		} else if b.data = b.data[:b.stringStart]; !b.inString {
			b.appendBounded([]byte{'"'})
		}
	}
}

func (b *jsonBuffer) appendBounded(piece []byte) {
	if b.overflowed = len(b.data)+len(piece) > maxDocumentBytes; !b.overflowed {
		b.data = append(b.data, piece...)
	}
}

// reset empties the buffer and keeps its memory.
func (b *jsonBuffer) reset() { *b = jsonBuffer{data: b.data[:0]} }
