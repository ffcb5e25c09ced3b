package relay

import (
	"errors"
	"io"
	"os"
	"sync/atomic"
	"time"
)

const (
	chunkBytes = 256 << 10
	// outputDrainTimeout limits the wait for output after the agent has exited.
	// A process that it left behind can hold the pipe open indefinitely.
	outputDrainTimeout = 200 * time.Millisecond
	drainPollInterval  = 10 * time.Millisecond
)

// streamCopier copies a stream on its own goroutine, since a blocked read or write cannot be interrupted.
type streamCopier struct {
	input *os.File
	done  chan struct{}
	// err is why the copy ended early. Read it after done is closed.
	err error
	// readSequence is odd while the copier waits for input.
	readSequence atomic.Int64
}

// startCopier copies each chunk of input to output, and only then to tap.
func startCopier(output, input *os.File, tap *Tap) *streamCopier {
	growPipeBuffer(input)
	c := &streamCopier{input: input, done: make(chan struct{})}
	go func() {
		defer close(c.done)
		c.err = c.copyTo(output, tap)
		_ = input.Close() // if output is broken, the agent's next write fails as it would without the relay
	}()
	return c
}

func (c *streamCopier) copyTo(output *os.File, tap *Tap) error {
	chunk := make([]byte, chunkBytes)
	isInputMarked := false
	checkInputMark := func() { isInputMarked = isMarked(c.input) } // the writer removes it once the pipe is empty
	for isFirst := true; ; isFirst = false {
		c.readSequence.Add(1)
		byteCount, err := readChunk(c.input, output, chunk, checkInputMark)
		c.readSequence.Add(1)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if tap.isInputRelayed.Store(isInputMarked); isFirst {
			markOutput(output)
		}
		_, err = BlockingWriter{output}.Write(chunk[:byteCount])
		if tap.write(chunk[:byteCount]); err != nil {
			return err
		}
	}
}

// drain waits for the rest of the output. Only time without input counts against
// outputDrainTimeout, so a slow reader loses nothing. A signal ends the wait.
func (c *streamCopier) drain(signals <-chan os.Signal) error {
	ticker := time.NewTicker(drainPollInterval)
	defer ticker.Stop()
	for idleTime, lastSequence := time.Duration(0), int64(0); idleTime < outputDrainTimeout; {
		select {
		case <-c.done:
			return c.err
		case <-signals:
			return nil
		case <-ticker.C:
			sequence := c.readSequence.Load()
			if sequence%2 == 1 && sequence == lastSequence && !isReadable(c.input) {
				idleTime += drainPollInterval
			}
			lastSequence = sequence
		}
	}
	return nil
}
