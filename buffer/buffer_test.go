package buffer_test

import (
	"bytes"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/agentotel/agentotel/buffer"
	"github.com/agentotel/agentotel/internal/propertytest"
)

func TestRingKeepsTheLastValues(t *testing.T) {
	propertytest.Check(t, func(t *rapid.T) {
		capacity := rapid.IntRange(1, 9).Draw(t, "capacity")
		ring, expected, evicted := buffer.NewRing[int](capacity), []int{}, int64(0)
		for i, op := range rapid.SliceOf(rapid.IntRange(0, 19)).Draw(t, "ops") {
			switch {
			case op == 0:
				ring.Reset()
				expected, evicted = expected[:0], 0
			case op < 5:
				if ring.EvictOldest(); len(expected) > 0 {
					expected, evicted = expected[1:], evicted+1
				}
			default:
				ring.Push(i)
				if expected = append(expected, i); len(expected) > capacity {
					expected, evicted = expected[1:], evicted+1
				}
			}
			if !slices.Equal(ring.Values(), expected) || ring.Evicted() != evicted {
				t.Fatalf("got %v after %d evictions, expected %v after %d", ring.Values(), ring.Evicted(), expected, evicted)
			}
		}
	})
}

func TestQueueStaysWithinCapacityAndInOrder(t *testing.T) {
	propertytest.Check(t, func(t *rapid.T) {
		items, size := rapid.IntRange(1, 40).Draw(t, "items"), rapid.IntRange(100, 2000).Draw(t, "bytes")
		queue := buffer.NewQueue(items, size)
		var accepted, taken []byte
		var inFlight []*buffer.Batch
		released, dropped := 0, int64(0)
		for i, op := range rapid.SliceOf(rapid.IntRange(-30, 200)).Draw(t, "ops") {
			switch {
			case op > 0:
				if record := bytes.Repeat([]byte{byte(i)}, op); queue.Put(record, buffer.PutOptions{Items: 1, Priority: buffer.Root}) {
					accepted = append(accepted, record...)
				} else {
					dropped++
				}
			case op%2 == 0:
				if batch, _ := queue.Take(0); batch != nil {
					taken, inFlight = append(taken, batch.Records...), append(inFlight, batch)
				}
			case len(inFlight) > 0:
				released += len(inFlight[0].Records)
				queue.Release(inFlight[0].Items, len(inFlight[0].Records))
				queue.Recycle(inFlight[0])
				inFlight = inFlight[1:]
			}
			c := queue.Counts()
			if c.Buffered > int64(items) || len(accepted)-released > size || c.Dropped != dropped || c.Offered != c.Dropped+c.Buffered+c.Released {
				t.Fatalf("%+v with %d bytes buffered", c, len(accepted)-released)
			}
		}
		if !bytes.HasPrefix(accepted, taken) {
			t.Fatal("records came out changed or out of order")
		}
	})
}

func TestQueueReservesCapacityForParents(t *testing.T) {
	queue := buffer.NewQueue(16, 1<<20)
	fillQueue := func(options buffer.PutOptions) (accepted int) {
		for options.Items = 1; queue.Put([]byte("x"), options); accepted++ {
		}
		return accepted
	}
	if !queue.Put([]byte("x"), buffer.PutOptions{Items: 1, Priority: buffer.Leaf, Ancestors: 2}) {
		t.Fatal("an empty queue refused a record")
	}
	actual := []int{fillQueue(buffer.PutOptions{Priority: buffer.Leaf}), fillQueue(buffer.PutOptions{Priority: buffer.Branch}), fillQueue(buffer.PutOptions{Priority: buffer.Root})}
	if !slices.Equal(actual, []int{9, 2, 2}) {
		t.Errorf("leaves, branches and roots took %v slots", actual)
	}
	for range 2 {
		if !queue.Put([]byte("x"), buffer.PutOptions{Items: 1, Priority: buffer.Branch, Reserved: true}) {
			t.Error("a reserved slot was not available")
		}
	}
}
