package relay

import (
	"bytes"
	"context"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/agentotel/agentotel/internal/propertytest"
	"github.com/agentotel/agentotel/internal/testutil"
)

type writerFunc func([]byte)

func (f writerFunc) Write(data []byte) (int, error) { f(data); return len(data), nil }

func TestTapPreservesBytesForSlowConsumer(t *testing.T) {
	propertytest.Check(t, func(t *rapid.T) {
		sizes := rapid.SliceOfN(rapid.SampledFrom([]int{0, 1, 4096, chunkBytes - 1, chunkBytes}), 0, 30).Draw(t, "sizes")
		delay := rapid.SampledFrom([]time.Duration{0, stallTimeout / 2, dropTimeout / 2}).Draw(t, "delay")
		rapid.SyncTest(t, func(t *rapid.T) {
			var expected, actual bytes.Buffer
			tap := StartTap(writerFunc(func(data []byte) { time.Sleep(delay); actual.Write(data) }))
			for index, size := range sizes {
				data := bytes.Repeat([]byte{byte(index)}, size)
				expected.Write(data)
				tap.write(data)
			}
			if droppedBytes, err := tap.Close(context.Background()); droppedBytes != 0 || err != nil || !bytes.Equal(actual.Bytes(), expected.Bytes()) {
				t.Fatalf("consumed %d of %d bytes, dropped %d, error %v", actual.Len(), expected.Len(), droppedBytes, err)
			}
		})
	})
}

func TestBlockedConsumerDelaysOutputOnceAndLossIsCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var consumed bytes.Buffer
		unblock := make(chan struct{})
		tap := StartTap(writerFunc(func(data []byte) { <-unblock; consumed.Write(data) }))
		start, chunk := time.Now(), bytes.Repeat([]byte("x"), chunkBytes)
		for index := range 4 * maxQueuedChunks {
			if tap.write(chunk); index == maxQueuedChunks-1 {
				testutil.AssertEqual(t, "delay until the queue is full", time.Since(start), stallTimeout)
			}
		}
		testutil.AssertEqual(t, "total delay", time.Since(start), stallTimeout+dropTimeout)

		close(unblock)
		synctest.Wait()
		tap.write([]byte("next"))
		droppedBytes, err := tap.Close(t.Context())
		testutil.RequireNoError(t, err)
		testutil.AssertEqual(t, "consumed and dropped bytes", bytes.Count(consumed.Bytes(), []byte("xx"))*2+int(droppedBytes), 4*maxQueuedChunks*chunkBytes)
		testutil.AssertEqual(t, "the gap ends a line", bytes.HasSuffix(consumed.Bytes(), []byte("x\nnext")), true)
	})
}

func TestCloseAbandonsBlockedConsumer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tap := StartTap(writerFunc(func([]byte) { <-t.Context().Done() }))
		tap.write([]byte("first"))
		synctest.Wait()
		tap.write([]byte("second"))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		droppedBytes, err := tap.Close(ctx)
		testutil.AssertEqual(t, "dropped bytes", droppedBytes, 6)
		testutil.AssertContains(t, err.Error(), "not read to its end")
	})
}

func TestConsumerPanicDoesNotStopOutput(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tap, start := StartTap(writerFunc(func([]byte) { panic("decoder bug") })), time.Now()
		tap.write([]byte("first"))
		synctest.Wait()
		for range 2 * maxQueuedChunks {
			tap.write(make([]byte, chunkBytes))
		}
		droppedBytes, err := tap.Close(t.Context())
		testutil.AssertEqual(t, "delay", time.Since(start), 0)
		testutil.AssertEqual(t, "dropped bytes", droppedBytes, 2*maxQueuedChunks*chunkBytes)
		testutil.AssertContains(t, err.Error(), "decoder bug")
	})
}
