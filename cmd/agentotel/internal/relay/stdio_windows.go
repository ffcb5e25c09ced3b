package relay

import "os"

// BlockingWriter writes all bytes to File.
type BlockingWriter struct{ File *os.File }

func (w BlockingWriter) Write(data []byte) (int, error) { return w.File.Write(data) }

func readChunk(input, _ *os.File, chunk []byte, _ func()) (int, error) { return input.Read(chunk) }

// isReadable is false because an anonymous pipe cannot be polled.
func isReadable(*os.File) bool { return false }

func openOutputChannel() (readEnd, agentEnd *os.File, err error) { return os.Pipe() }

func closeStdout() { _ = os.Stdout.Close() }
