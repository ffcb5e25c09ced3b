package pi

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/source"
)

// runCollector groups the events of a session file or a saved stream into runs, and gives each event a time.
type runCollector struct {
	// onRun must copy Run.Events to retain it.
	onRun    func(*source.Run)
	captures event.ContentKind

	sessionID, workingDirectory string
	// declaredTools has the names of the tools that exist and are not built in.
	declaredTools map[string]bool
	// lastTime is that of the last event that was emitted.
	lastTime time.Time
	// hasSettledEvents is true once the session has shown an AgentSettled.
	hasSettledEvents bool
	keylessCount     int

	// events are those of the open run or standalone compaction.
	events []event.Event
	// attemptEnded is true between an AgentEnd and the next attempt, and continues if one was announced.
	attemptEnded, continues bool
}

func (c *runCollector) Captures() event.ContentKind { return c.captures }

func (c *runCollector) Record(e *event.Event) {
	switch {
	case e.Type == event.MessageUpdate || e.Type == event.ToolUpdate: // their times are not stored
	case e.Type == event.Session:
		if len(c.events) > 0 && c.sessionID != "" && e.SessionID != "" && e.SessionID != c.sessionID {
			c.emitRun(true)
		}
		c.sessionID = e.SessionID
	case e.Role == event.RoleSystem:
		c.declareTools(e.DeclaredTools)
	default:
		if c.precedesEvent(e) {
			c.emitRun(true)
		}
		c.appendEvent(e)
	}
}

func (c *runCollector) declareTools(names []string) {
	for _, name := range names {
		if _, isBuiltIn := builtInTools[name]; !isBuiltIn {
			c.declaredTools[name] = true
		}
	}
}

// hasEnded reports whether the open run has ended, unless an AgentSettled is still to come.
func (c *runCollector) hasEnded() bool { return c.attemptEnded && !c.continues }

// precedesEvent reports whether e shows that the open run or standalone compaction is over.
func (c *runCollector) precedesEvent(e *event.Event) bool {
	switch {
	case len(c.events) == 0:
		return false
	case c.events[0].Type != event.AgentStart:
		return e.Type != event.CompactionEnd
	case e.Type == event.AgentStart:
		return !c.attemptEnded || !c.continues
	}
	return c.hasEnded() && (e.Type == event.SideRequest || e.Type == event.CompactionStart && e.Reason == event.CompactionManual)
}

func (c *runCollector) appendEvent(e *event.Event) {
	if len(c.events) == 0 {
		switch e.Type {
		case event.AgentStart, event.CompactionStart, event.CompactionEnd, event.SideRequest:
		case event.TurnStart, event.MessageStart, event.MessageEnd, event.ToolStart: // the recording began during a run
			if e.Role == event.RoleOther && e.Type != event.TurnStart && e.Type != event.ToolStart {
				return
			}
			c.events = append(c.events, event.Event{Type: event.AgentStart})
		default:
			return
		}
	}
	if len(c.events) == cap(c.events) { // append grows a large slice by a quarter, which would copy a long run five times over
		c.events = slices.Grow(c.events, len(c.events))
	}
	c.events = append(c.events, *e)
	isStandalone := c.events[0].Type != event.AgentStart
	switch added := &c.events[len(c.events)-1]; e.Type {
	case event.ToolStart, event.ToolEnd:
		added.Tool.Known = c.declaredTools[e.Tool.Name]
	case event.AgentStart:
		c.attemptEnded, c.continues = false, false
	case event.AgentEnd:
		if c.hasSettledEvents {
			added.SettledEventSupport = event.SettledEventCertain
		}
		c.attemptEnded, c.continues = true, e.Continues || added.SettledEventSupport == event.SettledEventCertain
	case event.RetryStart:
		c.continues = true
	case event.RetryEnd:
		c.continues = c.continues && c.isSettledEventExpected()
	case event.CompactionEnd, event.SideRequest:
		if c.continues = c.continues || e.Continues; isStandalone {
			c.emitRun(true)
		}
	case event.AgentSettled, event.ApplicationEnd:
		c.hasSettledEvents = c.hasSettledEvents || e.Type == event.AgentSettled
		c.emitRun(true)
	}
}

func (c *runCollector) isSettledEventExpected() bool {
	for _, e := range slices.Backward(c.events) {
		if e.Type == event.AgentEnd {
			return e.SettledEventSupport == event.SettledEventCertain
		}
	}
	return false
}

// emitRun discards a run that has finished no request, compaction or tool call: nothing would identify it in a later read.
func (c *runCollector) emitRun(finished bool) {
	if len(c.events) == 0 {
		return
	}
	c.fillTimes()
	if key := c.getRunKey(); !key.IsZero() {
		c.onRun(&source.Run{
			Key: key, SessionID: c.sessionID, WorkingDirectory: c.workingDirectory, Finished: finished, Events: c.events,
		})
	}
	c.events, c.attemptEnded, c.continues = c.events[:0], false, false
}

func (c *runCollector) getRunKey() (key event.Key) {
	for i := range c.events {
		e := &c.events[i]
		if !e.RunKey.IsZero() {
			return e.RunKey
		}
		key = cmp.Or(key, e.Request.Key)
	}
	// Only a saved stream has work without a key, such as a failed manual compaction. It is always read from its start.
	if last := c.events[len(c.events)-1]; key.IsZero() && (last.Type == event.CompactionEnd || slices.ContainsFunc(c.events, isToolEnd)) {
		c.keylessCount++
		return event.NewKey(agentName, "keyless run", c.sessionID, formatInt(last.Time.UnixMilli()), strconv.Itoa(c.keylessCount))
	}
	return key
}

func isToolEnd(e event.Event) bool { return e.Type == event.ToolEnd }

// fillTimes gives an event without a time that of the event before it. An attempt starts with its first event that has one.
func (c *runCollector) fillTimes() {
	for i := range c.events {
		e := &c.events[i]
		if e.Time.IsZero() && (e.Type == event.AgentStart || c.lastTime.IsZero()) {
			e.Time = findFirstTime(c.events[i+1:])
		}
		if e.Time.IsZero() {
			e.Time = c.lastTime
		}
		c.lastTime = e.Time
	}
}

func findFirstTime(events []event.Event) time.Time {
	// A run has a handful of events before its first time. The limit keeps fillTimes linear on any input.
	const maxEventCount = 64
	for i := range min(len(events), maxEventCount) {
		if e := &events[i]; !e.Time.IsZero() {
			return cmp.Or(e.Request.RequestTime, e.Time)
		}
	}
	return time.Time{}
}
