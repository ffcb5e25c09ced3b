package adapter

import (
	"context"
	"encoding/binary"
	"slices"
	"sync"
	"sync/atomic"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/internal/instruments"
)

const (
	// maxOpenInRun is far above any batch of parallel calls, and keeps the search for one short.
	maxOpenInRun = 1024
	// Every run may have ownSlotCount spans open. Beyond that, all runs share maxSharedSlots.
	ownSlotCount   = 16
	maxSharedSlots = 32768
)

type spanKind uint8

const (
	// runSpan is only in handles. The table holds the spans below it.
	runSpan spanKind = iota
	turnSpan
	requestSpan
	toolSpan
	compactionSpan
	usageSpan
	spanKindCount
)

// openSpan is a span under a run that has started and has not been emitted.
type openSpan struct {
	id, parent trace.SpanID
	start      int64
	kind       spanKind
	// reserved is true once the buffer has reserved capacity for the span, because a descendant was accepted.
	reserved bool
	// contextExposed is true if the span may have children that are not in this table: the host's, or a sub-agent's.
	contextExposed bool
	estimated      bool

	// These are for a tool call. callID is redacted. name is not, since only the end shows whether the tool exists.
	toolKnown    toolEvidence
	callID, name string

	// detail and host are nil for a plain tool call, which so allocates nothing.
	detail *spanDetail
	host   *hostData
}

type spanDetail struct {
	// These are for a turn. It stays in the table after its end, since the last turn of an aborted run is cancelled.
	index, attempt int
	end            int64
	result         instruments.SpanResult
	// automatic marks a turn that the run started and will end. hasResponse is true after one of its requests has ended.
	automatic, hasResponse bool

	// These are for a request or a compaction.
	model               instruments.Model
	requestID           string
	toolResults         int
	streamed            bool
	insideTool          bool
	firstChunk          int64
	finishReason        string
	successCountAtStart int
	reason              event.CompactionReason
	// sdkSpan is an SDK's own span for the call, around or inside it.
	sdkSpan sdktrace.ReadWriteSpan

	// ctx is the last one that was passed to the handle's Context. Its cause identifies a cancellation.
	ctx      context.Context
	captured []event.Content
}

func (s *openSpan) isModelCall() bool { return s.kind == requestSpan || s.kind == compactionSpan }

func (s *openSpan) getDetail() *spanDetail {
	if s.detail == nil {
		s.detail = &spanDetail{}
	}
	return s.detail
}

// spanTable holds a run's open spans, each after its parent.
type spanTable struct {
	open []openSpan
	// memory is nil once the table is closed.
	memory *tableMemory
	// slotCount is how many slots the table has acquired from sharedSlotCount.
	slotCount       int
	sharedSlotCount *atomic.Int64
	idStates        [spanKindCount]uint64
}

// tableMemory is reused by later runs.
type tableMemory struct {
	open        []openSpan
	freeDetails []*spanDetail
}

var tableMemoryPool = sync.Pool{New: func() any { return new(tableMemory) }}

func newSpanTable(runSpanID trace.SpanID, sharedSlotCount *atomic.Int64) spanTable {
	memory := tableMemoryPool.Get().(*tableMemory)
	table := spanTable{open: memory.open, memory: memory, sharedSlotCount: sharedSlotCount}
	for kind := range table.idStates {
		table.idStates[kind] = binary.LittleEndian.Uint64(runSpanID[:]) + uint64(kind)<<56
	}
	return table
}

// newSpanID is SplitMix64 from the run's span id, with one sequence for each kind. So it takes no lock, and
// another record of a run repeats the ids of its turns, even if it has more or fewer spans of other kinds.
func (t *spanTable) newSpanID(kind spanKind) (id trace.SpanID) {
	for state := &t.idStates[kind]; !id.IsValid(); {
		*state += 0x9e3779b97f4a7c15
		z := (*state ^ *state>>30) * 0xbf58476d1ce4e5b9
		z = (z ^ z>>27) * 0x94d049bb133111eb
		binary.LittleEndian.PutUint64(id[:], z^z>>31)
	}
	return id
}

// acquireSlot reports whether one more span fits.
func (t *spanTable) acquireSlot() bool {
	if len(t.open) < ownSlotCount+t.slotCount {
		return true
	}
	if len(t.open) >= maxOpenInRun || t.sharedSlotCount.Load() >= maxSharedSlots {
		return false
	}
	t.sharedSlotCount.Add(1)
	t.slotCount++
	return true
}

// add returns the index of span. A zero id is generated.
func (t *spanTable) add(span *openSpan) int {
	if !span.id.IsValid() {
		span.id = t.newSpanID(span.kind)
	}
	t.open = append(t.open, *span)
	return len(t.open) - 1
}

// newDetail returns a zero value, which is valid until its span is removed.
func (t *spanTable) newDetail() (detail *spanDetail) {
	free := t.memory.freeDetails
	if len(free) == 0 {
		return &spanDetail{}
	}
	t.memory.freeDetails = free[:len(free)-1]
	return free[len(free)-1]
}

func (t *spanTable) remove(i int) {
	if detail := t.open[i].detail; detail != nil && len(t.memory.freeDetails) < ownSlotCount {
		*detail = spanDetail{}
		t.memory.freeDetails = append(t.memory.freeDetails, detail)
	}
	t.open = slices.Delete(t.open, i, i+1)
}

// close needs an empty table.
func (t *spanTable) close() {
	if t.slotCount > 0 { // such a table is too large to retain
		t.sharedSlotCount.Add(-int64(t.slotCount))
	} else {
		t.memory.open = t.open
		tableMemoryPool.Put(t.memory)
	}
	t.open, t.memory = nil, nil
}

// indexByID returns -1 if no open span has the id.
func (t *spanTable) indexByID(id trace.SpanID) int {
	return t.lastIndexFunc(func(span *openSpan) bool { return span.id == id })
}

// lastIndexByKind returns -1 if no span of the kind is open.
func (t *spanTable) lastIndexByKind(kind spanKind) int {
	return t.lastIndexFunc(func(span *openSpan) bool { return span.kind == kind })
}

// lastIndexFunc passes pointers, because slices.Backward would copy each span.
func (t *spanTable) lastIndexFunc(matches func(*openSpan) bool) int {
	i := len(t.open) - 1
	for i >= 0 && !matches(&t.open[i]) {
		i--
	}
	return i
}

// getEvictionIndex chooses the oldest tool call or request, or else the oldest span.
func (t *spanTable) getEvictionIndex() int {
	return max(0, slices.IndexFunc(t.open, func(span openSpan) bool { return span.kind == toolSpan || span.kind == requestSpan }))
}

// reparentChildren moves the children of the span at index i to its parent.
func (t *spanTable) reparentChildren(i int) {
	for j := range t.open {
		if t.open[j].parent == t.open[i].id {
			t.open[j].parent = t.open[i].parent
		}
	}
}

// countUnreserved counts the open spans from id up that have no capacity reserved, and with mark records that they now do.
// reachesRun is false if it met a reserved one, whose ancestors are all reserved.
func (t *spanTable) countUnreserved(id trace.SpanID, mark bool) (count int, reachesRun bool) {
	for i := len(t.open) - 1; i >= 0; i-- {
		if ancestor := &t.open[i]; ancestor.id == id {
			if ancestor.reserved {
				return count, false
			}
			count, id, ancestor.reserved = count+1, ancestor.parent, mark
		}
	}
	return count, true
}
