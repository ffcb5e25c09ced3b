// Package sessionfile has the cursors and versions of session files that an agent only appends to.
package sessionfile

import (
	"encoding/json"
	"fmt"
	"hash/crc32"
	"hash/fnv"
	"os"
	"strconv"

	"github.com/agentotel/agentotel/internal/jsonl"
)

// checksumBytes is how much of the file before a cursor's offset is compared. It covers the ids and time of a line.
const checksumBytes = 1024

// cursor is stored, so State must hold no content and no path.
type cursor[State any] struct {
	Offset   int64  `json:"offset"`
	Checksum uint32 `json:"checksum"`
	State    State  `json:"state"`
}

// FormatCursor returns a cursor for offset, a line's start in the file at path. state is what the
// reader needs to know of the lines before offset; it is encoded as JSON. The cursor is empty if the file cannot be read.
func FormatCursor[State any](path string, offset int64, state State) string {
	checksum, ok := computeChecksum(path, offset)
	if !ok {
		return ""
	}
	encoded, err := json.Marshal(cursor[State]{offset, checksum, state})
	if err != nil {
		return ""
	}
	return string(encoded)
}

// ParseCursor is the inverse of [FormatCursor]. It returns zero values if the file no longer matches text.
func ParseCursor[State any](path, text string) (offset int64, state State) {
	var parsed cursor[State]
	if text == "" || json.Unmarshal([]byte(text), &parsed) != nil {
		return 0, state
	}
	if checksum, ok := computeChecksum(path, parsed.Offset); !ok || checksum != parsed.Checksum {
		return 0, state
	}
	return parsed.Offset, parsed.State
}

func computeChecksum(path string, offset int64) (_ uint32, ok bool) {
	if offset <= 0 {
		return 0, false
	}
	file, err := jsonl.OpenFile(path)
	if err != nil {
		return 0, false
	}
	defer func() { _ = file.Close() }()
	preceding := make([]byte, min(offset, checksumBytes))
	_, err = file.ReadAt(preceding, offset-int64(len(preceding)))
	return crc32.ChecksumIEEE(preceding), err == nil
}

// GetVersion returns a value that changes with the size or modification time of the file at
// path, which must exist, or of any of otherPaths, which need not.
func GetVersion(path string, otherPaths ...string) (string, error) {
	hash := fnv.New64a()
	for i, path := range append([]string{path}, otherPaths...) {
		info, err := os.Stat(path)
		if err == nil {
			fmt.Fprintln(hash, i, info.Size(), info.ModTime().UnixNano())
		} else if i == 0 {
			return "", err
		}
	}
	return strconv.FormatUint(hash.Sum64(), 36), nil
}
