package jsonl

import (
	"encoding/binary"
	"strings"
	"unsafe"
)

// indexNextObject returns the index of the first top-level object on line after start, or -1. A string can contain {" only as
// its end, which a delimiter follows, and a nested object follows a colon, a comma or a bracket.
func indexNextObject(line string, start int) int {
	for index := start; ; {
		if index = indexBraceQuote(line, index+1); index < 0 || index+2 >= len(line) {
			return -1
		}
		switch line[index+2] {
		case ',', ':', ']', '}', ' ', '\t', '\r':
			continue
		}
		previous := index - 1
		for line[previous] <= ' ' { // line[0] is a brace
			previous--
		}
		if b := line[previous]; b != ':' && b != ',' && b != '[' || line[index-1] == '\r' {
			return index
		}
	}
}

// indexBraceQuote returns the index of the first {" in line from start on, or -1. Source code has a brace every few
// dozen bytes, and a call of the vectorised search for each is slow, so the bytes after a false match are compared by words.
func indexBraceQuote(line string, start int) int {
	const lowBits, highBits, blockBytes, wordSearchBytes = 0x0101010101010101, 0x8080808080808080, 32, 1024
	data := unsafe.Slice(unsafe.StringData(line), len(line))
	// A byte of differences is zero where the pair begins, and the subtraction then sets its high bit.
	// Text that is not ASCII can set it too, which only ends the search by words early.
	matchWord := func(block *[blockBytes + 1]byte, offset int) uint64 {
		differences := binary.LittleEndian.Uint64(block[offset:]) ^ lowBits*'{' | (binary.LittleEndian.Uint64(block[offset+1:]) ^ lowBits*'"')
		return differences - lowBits
	}
	for index := start; ; {
		distance := strings.IndexByte(line[index:], '{')
		if index += distance + 1; distance < 0 || index == len(line) {
			return -1
		} else if line[index] == '"' {
			return index - 1
		}
		for limit := min(index+wordSearchBytes, len(data)-blockBytes); index < limit; index += blockBytes {
			block := (*[blockBytes + 1]byte)(data[index:])
			if (matchWord(block, 0)|matchWord(block, 8)|matchWord(block, 16)|matchWord(block, 24))&highBits != 0 {
				break
			}
		}
	}
}
