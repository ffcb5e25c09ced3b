package runbuilder

// arenaChunkLength is the number of values that an [Arena] allocates at a time.
const arenaChunkLength = 32

// Arena allocates values that are all released together. A scan of many sessions would otherwise spend
// a tenth of its time collecting them. The zero value is empty.
type Arena[T any] struct {
	chunks    []*[arenaChunkLength]T
	usedCount int
}

// New returns a zero value, which is valid until Reset.
func (a *Arena[T]) New() *T {
	if a.usedCount == len(a.chunks)*arenaChunkLength {
		a.chunks = append(a.chunks, new([arenaChunkLength]T))
	}
	a.usedCount++
	return &a.chunks[(a.usedCount-1)/arenaChunkLength][(a.usedCount-1)%arenaChunkLength]
}

// Reset releases all values, and retains the memory of a typical session.
func (a *Arena[T]) Reset() {
	const maxRetainedChunks = 16
	if len(a.chunks) > maxRetainedChunks {
		a.chunks = append([]*[arenaChunkLength]T(nil), a.chunks[:maxRetainedChunks]...)
	}
	for _, chunk := range a.chunks {
		clear(chunk[:min(a.usedCount, arenaChunkLength)])
		a.usedCount = max(0, a.usedCount-arenaChunkLength)
	}
	a.usedCount = 0
}
