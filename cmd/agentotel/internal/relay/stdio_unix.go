//go:build unix

package relay

import (
	"errors"
	"io"
	"os"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// BlockingWriter writes all bytes to File, whatever its mode. Any process that shares a standard
// stream can make it non-blocking at any time, as Node does, and a write then fails with EAGAIN.
type BlockingWriter struct{ File *os.File }

func (w BlockingWriter) Write(data []byte) (writtenCount int, err error) {
	for {
		byteCount, err := w.File.Write(data[writtenCount:])
		if writtenCount += byteCount; !errors.Is(err, unix.EAGAIN) {
			return writtenCount, err
		}
		pollFiles(-1, newPollFd(w.File, unix.POLLOUT))
	}
}

// readChunk waits for input, whatever its mode, and calls beforeRead once there is some. It returns [io.EOF] also when the reader of
// output has gone, so that the agent can learn that from its next write instead of a later one.
func readChunk(input, output *os.File, chunk []byte, beforeRead func()) (int, error) {
	for {
		ready := pollFiles(-1, newPollFd(input, unix.POLLIN), newPollFd(output, 0))
		if ready[0].Revents == 0 && ready[1].Revents&(unix.POLLERR|unix.POLLHUP) != 0 {
			return 0, io.EOF
		}
		beforeRead()
		byteCount, err := input.Read(chunk)
		if errors.Is(err, unix.EIO) { // a pseudo-terminal whose other end is closed
			return 0, io.EOF
		} else if !errors.Is(err, unix.EAGAIN) {
			return byteCount, err
		}
	}
}

func isReadable(input *os.File) bool {
	return pollFiles(0, newPollFd(input, unix.POLLIN))[0].Revents&unix.POLLIN != 0
}

func newPollFd(file *os.File, events int16) unix.PollFd {
	return unix.PollFd{Fd: int32(getDescriptor(file)), Events: events}
}

// getDescriptor returns -1 for a closed file, which poll ignores. Unlike Fd, it does not change the file's mode.
func getDescriptor(file *os.File) int {
	descriptor := -1
	if connection, err := file.SyscallConn(); err == nil {
		_ = connection.Control(func(fd uintptr) { descriptor = int(fd) })
	}
	return descriptor
}

// pollFiles ignores errors other than EINTR: the read or write that follows reports them.
func pollFiles(timeoutMs int, descriptors ...unix.PollFd) []unix.PollFd {
	for {
		if _, err := unix.Poll(descriptors, timeoutMs); !errors.Is(err, unix.EINTR) {
			return descriptors
		}
	}
}

// openOutputChannel returns a pipe or, if stdout is a terminal, a pseudo-terminal
// of the same size, so that the agent sees the kind of file that it would without the relay.
func openOutputChannel() (readEnd, agentEnd *os.File, err error) {
	if !term.IsTerminal(unix.Stdout) {
		return os.Pipe()
	}
	if readEnd, agentEnd, err = pty.Open(); err != nil {
		return nil, nil, err
	}
	_, err = term.MakeRaw(int(agentEnd.Fd())) // the real terminal translates line ends
	copyWindowSize(readEnd)
	return readEnd, agentEnd, err
}

// copyWindowSize gives a pseudo-terminal the size of stdout, and reports whether that changed it.
func copyWindowSize(pseudoTerminal *os.File) (changed bool) {
	descriptor := getDescriptor(pseudoTerminal)
	size, err := unix.IoctlGetWinsize(unix.Stdout, unix.TIOCGWINSZ)
	oldSize, oldErr := unix.IoctlGetWinsize(descriptor, unix.TIOCGWINSZ)
	return err == nil && oldErr == nil && *size != *oldSize && unix.IoctlSetWinsize(descriptor, unix.TIOCSWINSZ, size) == nil
}

// closeStdout lets our reader see the end of the stream before the flush.
// It replaces the descriptor, since the next file that we open would reuse a closed one.
func closeStdout() {
	if null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0); err == nil {
		_ = unix.Dup2(int(null.Fd()), unix.Stdout)
		_ = null.Close()
	}
}
