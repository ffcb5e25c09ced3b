package pi

import (
	"errors"
	"io"
	"strings"
	"time"

	"github.com/agentotel/agentotel/internal/jsonl"
	"github.com/agentotel/agentotel/source"
)

// ErrLayout means that the input had pi's events, but that none could be read.
var ErrLayout = errors.New("pi's events must be one JSON object to a line, not indented, prefixed or in an array")

// Sink receives events, as an adapter's Stream does. If it also has a method
//
//	IsSubAgentRecorded(toolSpanID [8]byte) bool
//
// then that is called at the end of each tool call. If it returns true, the usage that the call reports is left out.
type Sink = source.Sink

// Counts is what a decoder has read.
type Counts = source.Counts

// Decoder turns pi's output into events. It never fails on its input:
// what it cannot read, it counts. It is for one goroutine at a time.
type Decoder struct {
	parser
	splitter jsonl.Splitter
	// missedStart is true if a malformed line held a run's start before any event was emitted.
	missedStart bool
}

// NewDecoder returns a decoder that emits events to sink as their lines end.
func NewDecoder(sink Sink) *Decoder {
	d := &Decoder{}
	d.setSink(sink)
	return d
}

// setSink initializes a zero Decoder.
func (d *Decoder) setSink(sink Sink) {
	d.createdAt = time.Now().Truncate(time.Millisecond)
	d.sink, d.counts, d.splitter.IsStream = sink, &d.splitter.Counts, true
	d.splitter.OnObject = func(object jsonl.Object) { d.readObject(object.Text) }
	d.splitter.OnMalformed = func(line string) {
		d.missedStart = d.missedStart || !d.emitted && strings.Contains(line, `"agent_start"`)
	}
}

// Write takes the next bytes of pi's output, split anywhere. It always takes all of them.
func (d *Decoder) Write(data []byte) (int, error) { return d.splitter.Write(data) }

// ReadFrom decodes r to its end. Call Close afterwards.
func (d *Decoder) ReadFrom(r io.Reader) (int64, error) { return io.Copy(&d.splitter, r) }

// Close reads a last line that has no line end. If the sink has a method Close(), it then
// calls it. The only error is [ErrLayout].
func (d *Decoder) Close() error {
	d.splitter.Flush()
	source.CloseSink(d.sink)
	if d.missedStart && !d.emitted {
		return ErrLayout
	}
	return nil
}

// Counts returns what has been read so far.
func (d *Decoder) Counts() Counts { return Counts(d.splitter.Counts) }
