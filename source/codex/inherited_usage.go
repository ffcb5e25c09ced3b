package codex

import (
	"cmp"
	"slices"
	"time"

	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/source"
)

const (
	// maxClockError allows for another machine's clock, and for a reader that starts after Codex.
	maxClockError = 500 * time.Millisecond
	// minLiveRunDuration tells a live run from a saved one, whose lines arrive together.
	minLiveRunDuration = 500 * time.Millisecond
)

// Launch is what the reader of a stream knows of the process that writes it.
type Launch struct {
	// Start is when the reader started.
	Start time.Time
	// CommandLine is empty if the reader did not start the process.
	CommandLine []string
}

// OmitInheritedUsage returns a sink for one thread's events from [Source.NewDecoder]. A stream's usage is cumulative, and has no
// marker for a resume or a fork. If launch shows one, the first total is left out, and onOmit is called.
func OmitInheritedUsage(sink source.Sink, launch Launch, onOmit func()) source.Sink {
	return &inheritedUsageFilter{sink: sink, launch: launch, onOmit: onOmit}
}

type inheritedUsageFilter struct {
	sink   source.Sink
	launch Launch
	onOmit func()

	threadID string
	// firstEventTime is when the thread's first line arrived.
	firstEventTime time.Time
	hasTotal       bool
}

func (f *inheritedUsageFilter) Captures() event.ContentKind { return source.GetCaptures(f.sink) }

func (f *inheritedUsageFilter) Close() { source.CloseSink(f.sink) }

func (f *inheritedUsageFilter) Record(e *event.Event) {
	switch arrival := cmp.Or(e.Time, time.Now()); {
	case e.Type == event.Session && e.SessionID != f.threadID:
		f.threadID, f.firstEventTime, f.hasTotal = e.SessionID, arrival, false
	case e.Type == event.RunUsage && !f.hasTotal:
		if f.hasTotal = true; f.hasEarlierRuns(arrival) {
			f.onOmit()
			return
		}
	}
	f.sink.Record(e)
}

// hasEarlierRuns trusts a command line that shows Codex's arguments. Otherwise a live thread that is older than the launch was resumed.
func (f *inheritedUsageFilter) hasEarlierRuns(totalArrival time.Time) bool {
	if arguments := source.CutAtSeparator(f.launch.CommandLine); (Source{}).WritesStream(arguments) {
		return slices.Contains(arguments, "resume") || slices.Contains(arguments, "fork")
	}
	created, hasTime := getCreationTime(f.threadID)
	return hasTime && f.launch.Start.Sub(created) > maxClockError && totalArrival.Sub(f.firstEventTime) >= minLiveRunDuration
}
