package relay

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// A relay marks the pipe that it writes to, so that a second agentotel at the other end does not export the same runs.
// The mark is the sticky bit, which means nothing on a pipe. Unlike a byte in the stream, it leaves the output
// unchanged; unlike a file, it is set before the first byte can be read and cannot be left behind.

// markDrainTimeout limits the wait for the reader to take the last bytes before the mark is removed.
const markDrainTimeout = 50 * time.Millisecond

// isMarked reports whether the bytes that are in input now come from a relay.
func isMarked(input *os.File) bool {
	mode := getMode(getDescriptor(input))
	return mode&unix.S_IFMT == unix.S_IFIFO && mode&unix.S_ISVTX != 0
}

// markOutput leaves a named pipe alone, whose mode would persist, and one that still holds another writer's bytes.
func markOutput(output *os.File) {
	var fileSystem unix.Statfs_t
	if descriptor := getDescriptor(output); unix.Fstatfs(descriptor, &fileSystem) == nil && fileSystem.Type == unix.PIPEFS_MAGIC && isDrained(descriptor) {
		_ = unix.Fchmod(descriptor, getMode(descriptor)|unix.S_ISVTX) // fails for another user's pipe
	}
}

// unmarkOutput lets the reader trace a later writer of the same pipe. The mark stays if the reader is too slow to have seen it.
func unmarkOutput(output *os.File) {
	descriptor := getDescriptor(output)
	for deadline := time.Now().Add(markDrainTimeout); isMarked(output) && time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if isDrained(descriptor) {
			_ = unix.Fchmod(descriptor, getMode(descriptor)&^unix.S_ISVTX)
			return
		}
	}
}

// getMode returns 0 for a descriptor that is not open.
func getMode(descriptor int) uint32 {
	var status unix.Stat_t
	_ = unix.Fstat(descriptor, &status)
	return status.Mode
}

func isDrained(pipeDescriptor int) bool {
	byteCount, err := unix.IoctlGetUint32(pipeDescriptor, unix.TIOCINQ)
	return err == nil && byteCount == 0
}
