package genaihttp

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"unsafe"

	"github.com/agentotel/agentotel/internal/jsonscan"
)

// newScanner does not copy data, so the strings that it returns are valid only until data changes.
func newScanner(data []byte) jsonscan.Scanner {
	return jsonscan.New(unsafe.String(unsafe.SliceData(data), len(data)))
}

// readName reads an id or a name. An oversized one gives "", as it does in a compacted document.
func readName(value *jsonscan.Scanner) string {
	if name := value.ReadString(); len(name) <= maxStringBytes {
		return name
	}
	return ""
}

// visitMember consumes an object, and calls visit with the scanner at the value of the member with the given key.
func visitMember(object *jsonscan.Scanner, key string, visit func()) {
	for name := range object.IterateMembers {
		if name == key {
			visit()
		}
	}
}

func readNameMember(object *jsonscan.Scanner, key string) (name string) {
	visitMember(object, key, func() { name = readName(object) })
	return name
}

func readIntMember(object *jsonscan.Scanner, key string) (value int64) {
	visitMember(object, key, func() { value = object.ReadInt() })
	return value
}

// keyFilter finds members by key, several times faster than parsing does.
type keyFilter struct {
	// suffixes has the last four bytes of each key, and lastBytes is true at the last one.
	suffixes  [][4]byte
	lastBytes [256]bool
}

func newKeyFilter(keys ...string) *keyFilter {
	filter := &keyFilter{}
	for _, key := range keys {
		filter.suffixes = append(filter.suffixes, [4]byte([]byte(key[len(key)-4:])))
		filter.lastBytes[key[len(key)-1]] = true
	}
	return filter
}

// mayMatch is true if data has, at any depth, a member with one of the keys that is not null. It can also be true if data has none.
func (f *keyFilter) mayMatch(data []byte) bool {
	const lowBits, highBits = 0x0101010101010101, 0x8080808080808080
	// The search is by words, from the end. The first 7 bytes are too few for a brace, a key and its colon.
	for start := len(data) - 8; start >= 0; start -= 8 {
		// A byte of word is zero where data has a colon, and the subtraction sets its high bit.
		word := binary.LittleEndian.Uint64(data[start:]) ^ lowBits*':'
		for colons := (word - lowBits) &^ word & highBits; colons != 0; colons &= colons - 1 {
			colon := start + bits.TrailingZeros64(colons)/8
			if colon > 5 && (f.lastBytes[data[colon-2]] || data[colon-1] <= ' ') && f.matchesMember(data, colon) {
				return true
			}
		}
	}
	return false
}

func (f *keyFilter) matchesMember(data []byte, colon int) bool {
	quotedKey := trimSpace(data[:colon])
	return len(quotedKey) > 5 && slices.Contains(f.suffixes, [4]byte(quotedKey[len(quotedKey)-5:])) && !hasPrefix(trimSpace(data[colon+1:]), "null")
}
