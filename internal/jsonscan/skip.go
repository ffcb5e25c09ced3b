package jsonscan

import (
	"encoding/binary"
	"math/bits"
	"strings"
	"unsafe"
)

// shortStringBytes covers names and ids. Up to there, a search by words is faster than a call of the vectorised one.
const shortStringBytes = 72

var isDelimiter = func() (table [256]bool) {
	for b := range table {
		table[b] = b == ',' || b == '}' || b == ']' || b <= ' '
	}
	return table
}()

// findStringEnd returns the index after the quote that closes the one at start, or -1. isPlain is true only for a string without escapes.
func findStringEnd(text string, start int) (end int, isPlain bool) {
	const lowBits, highBits = 0x0101010101010101, 0x8080808080808080
	data := unsafe.Slice(unsafe.StringData(text), len(text))
	end = start + 1
	for limit := min(len(data)-8, start+shortStringBytes); end <= limit; end += 8 {
		word := binary.LittleEndian.Uint64(data[end : end+8])
		// A byte of either value is zero where word has that character, and the subtraction sets the high bit of the first.
		quotes, backslashes := word^lowBits*'"', word^lowBits*'\\'
		if found := ((quotes - lowBits) | (backslashes - lowBits)) &^ word & highBits; found != 0 {
			if end += bits.TrailingZeros64(found) / 8; data[end] == '"' {
				return end + 1, true
			}
			break
		}
	}
	return findLongStringEnd(text, end), false
}

// findLongStringEnd is findStringEnd from any index after the opening quote.
func findLongStringEnd(text string, end int) int {
	for ; ; end++ {
		distance := strings.IndexByte(text[end:], '"')
		if distance < 0 {
			return -1
		}
		end += distance
		firstBackslash := end
		for text[firstBackslash-1] == '\\' {
			firstBackslash--
		}
		if (end-firstBackslash)%2 == 0 {
			return end + 1
		}
	}
}

// findContainerEnd returns the index after the bracket that closes the one at start, or -1.
func findContainerEnd(text string, start int) int {
	for i, depth := start, 0; 0 <= i && i < len(text); {
		switch text[i] {
		case '"':
			i, _ = findStringEnd(text, i)
			continue
		case '{', '[':
			depth++
		case '}', ']':
			if depth--; depth == 0 {
				return i + 1
			}
		}
		i++
	}
	return -1
}
