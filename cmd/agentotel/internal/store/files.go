package store

import (
	"database/sql"
	"encoding/binary"
	"time"

	"github.com/agentotel/agentotel/event"
)

// FileID stands for a path, which is not stored.
type FileID int64

// NewFileID returns the id of the file at an absolute path.
func NewFileID(path string) FileID {
	key := event.NewKey(path)
	return FileID(binary.BigEndian.Uint64(key[:]))
}

// FileState is how far a reader has read a file.
type FileState struct {
	// Source names the agent whose session the file holds. It is empty for any other file.
	Source string
	// Version is the source's version of the file before the read, and Cursor where the next read resumes.
	Version, Cursor string
	// Settings is a digest of the settings that the read's results depend on.
	Settings string
	// RunCount is the number of runs read so far, and LastStart the latest start among them.
	RunCount  int
	LastStart time.Time
}

func (f *FileState) code(c *codec) {
	c.codeStrings(&f.Source, &f.Version, &f.Cursor, &f.Settings)
	codeIntegers(c, &f.RunCount)
	c.codeTime(&f.LastStart)
}

// ListFileStates returns the states of the files that reader has read.
func (tx *Tx) ListFileStates(reader string) (map[FileID]FileState, error) {
	states := map[FileID]FileState{}
	var id int64
	var encoded sql.RawBytes
	return states, tx.forEachRow("SELECT file, state FROM session_files WHERE reader = ?", []any{reader}, []any{&id, &encoded}, func() error {
		// A file without a valid state is read again.
		if state := (FileState{}); decode(encoded, state.code) == nil {
			states[FileID(id)] = state
		}
		return nil
	})
}

// SetFileStates records how far reader has read some files.
func (tx *Tx) SetFileStates(reader string, states map[FileID]*FileState) error {
	const columnCount = 3
	values := make([]any, 0, columnCount*len(states))
	for id, state := range states {
		values = append(values, reader, int64(id), encode(state.code))
	}
	return tx.executeForRows("REPLACE INTO session_files VALUES %s", columnCount, values)
}
