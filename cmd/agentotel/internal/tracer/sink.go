package tracer

import (
	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/source"
)

// lazySink opens its sink on first use, so that output without events starts no session.
type lazySink struct {
	open func(isRelayed bool) source.Sink
	// isInputRelayed can change between sessions, when several commands write to one pipe in turn.
	isInputRelayed func() bool
	sink           source.Sink
	wasRelayed     bool
}

func (l *lazySink) getSink() source.Sink {
	if l.sink == nil {
		l.wasRelayed = l.isInputRelayed()
		l.sink = l.open(l.wasRelayed)
	}
	return l.sink
}

func (l *lazySink) Record(e *event.Event) {
	if e.Type == event.Session && l.isInputRelayed() != l.wasRelayed {
		l.Close()
		l.sink = nil
	}
	l.getSink().Record(e)
}

func (l *lazySink) Captures() event.ContentKind { return source.GetCaptures(l.getSink()) }

// IsSubAgentRecorded forwards the optional method with which a decoder avoids billing a traced sub-agent twice.
func (l *lazySink) IsSubAgentRecorded(toolSpanID [8]byte) bool {
	checker, ok := l.sink.(interface{ IsSubAgentRecorded([8]byte) bool })
	return ok && checker.IsSubAgentRecorded(toolSpanID)
}

func (l *lazySink) Close() { source.CloseSink(l.sink) }

// discardSink takes the events that are not traced.
type discardSink struct{}

func (discardSink) Record(*event.Event) {}
