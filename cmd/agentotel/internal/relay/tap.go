package relay

import (
	"context"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/agentotel/agentotel/internal/worker"
)

const (
	// From highWatermarkChunks on, a write waits for the consumer, which keeps a fast agent from filling the memory.
	highWatermarkChunks = 4
	// After stallTimeout without progress, writes are queued without waiting, up to maxQueuedChunks (16 MiB).
	stallTimeout    = 50 * time.Millisecond
	maxQueuedChunks = 64
	// After dropTimeout without progress on a full queue, writes are dropped until the consumer continues.
	dropTimeout = time.Second
)

// Tap passes a copy of the output to a consumer on another goroutine. A consumer that
// blocks or panics loses bytes, which are counted, and does not stop the output.
type Tap struct {
	consumer io.Writer
	worker   *worker.Worker
	// progress is signalled when the consumer has finished a chunk.
	progress       chan struct{}
	isInputRelayed atomic.Bool

	mu sync.Mutex
	// queue and free hold buffers with a capacity of chunkBytes.
	queue, free [][]byte
	// stalledFor is how long writes have waited since the consumer's last progress.
	stalledFor   time.Duration
	droppedBytes int64
	// hasGap is true if bytes were dropped after the last queued one.
	hasGap   bool
	closed   bool
	panicErr error
}

// StartTap returns a tap that writes to consumer. After a gap, consumer gets a line end.
func StartTap(consumer io.Writer) *Tap {
	t := &Tap{consumer: consumer, progress: make(chan struct{}, 1)}
	t.worker = worker.Start(t.consumeQueue)
	return t
}

// IsInputRelayed reports whether the latest bytes came directly from another agentotel, which traces them.
func (t *Tap) IsInputRelayed() bool { return t.isInputRelayed.Load() }

// write queues a copy of data, which has at most chunkBytes. It is for one goroutine at a time.
func (t *Tap) write(data []byte) {
	for timeout := t.tryEnqueue(data); timeout > 0; timeout = t.tryEnqueue(data) {
		select {
		case <-t.progress:
		case <-time.After(timeout):
			t.recordStall(timeout)
		}
	}
	t.worker.Wake()
}

// tryEnqueue queues or drops data and returns 0, or returns how long to wait for progress first.
func (t *Tap) tryEnqueue(data []byte) (timeout time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	isFull := len(t.queue) >= maxQueuedChunks
	switch {
	case t.closed:
	case t.panicErr != nil || isFull && t.stalledFor >= dropTimeout:
		t.droppedBytes, t.hasGap = t.droppedBytes+int64(len(data)), true
	case isFull:
		return dropTimeout
	case len(t.queue) >= highWatermarkChunks && t.stalledFor == 0:
		return stallTimeout
	default:
		if t.hasGap {
			t.appendToQueue([]byte{'\n'})
			t.hasGap = false
		}
		t.appendToQueue(data)
	}
	return 0
}

func (t *Tap) appendToQueue(data []byte) {
	if len(t.queue) == 0 || len(t.queue[len(t.queue)-1])+len(data) > chunkBytes {
		if len(t.free) == 0 {
			t.free = append(t.free, make([]byte, 0, chunkBytes))
		}
		t.queue, t.free = append(t.queue, t.free[len(t.free)-1]), t.free[:len(t.free)-1]
	}
	last := &t.queue[len(t.queue)-1]
	*last = append(*last, data...)
}

func (t *Tap) recordStall(duration time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.stalledFor += duration
}

func (t *Tap) consumeQueue() (rest time.Duration, failed bool) {
	defer func() {
		if value := recover(); value != nil {
			t.mu.Lock()
			defer t.mu.Unlock()
			t.panicErr = fmt.Errorf("tracing stopped after a panic: %v", value)
		}
	}()
	for chunk := t.takeNextChunk(nil); chunk != nil; chunk = t.takeNextChunk(chunk) {
		_, _ = t.consumer.Write(chunk) // a consumer counts what it cannot read
		select {
		case t.progress <- struct{}{}:
		default:
		}
	}
	return 0, false
}

// takeNextChunk recycles consumed, and returns nil when there is nothing to consume.
func (t *Tap) takeNextChunk(consumed []byte) (next []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if consumed != nil && len(t.free) <= highWatermarkChunks {
		t.free = append(t.free, consumed[:0])
	}
	if t.stalledFor = 0; len(t.queue) == 0 || t.panicErr != nil {
		return nil
	}
	next, t.queue[0] = t.queue[0], nil
	t.queue = t.queue[1:]
	return next
}

// Close waits until the consumer has taken the queued bytes, or ctx ends. It returns how many bytes the consumer
// did not get. After an error the consumer has panicked or is still blocked, and must not be used.
func (t *Tap) Close(ctx context.Context) (droppedBytes int64, err error) {
	select {
	case <-t.worker.Finish():
	case <-ctx.Done():
		err = fmt.Errorf("the agent's output was not read to its end: %w", ctx.Err())
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, chunk := range t.queue {
		t.droppedBytes += int64(len(chunk))
	}
	if t.queue, t.closed = nil, true; t.panicErr != nil {
		err = t.panicErr
	}
	return t.droppedBytes, err
}
