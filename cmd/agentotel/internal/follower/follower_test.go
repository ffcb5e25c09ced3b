package follower

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/internal/testutil"
	"github.com/agentotel/agentotel/source"
)

// fakeAgent is a source with one session in memory, the recorder of its runs, and the fallback sink of its stream.
type fakeAgent struct {
	source.FollowedSource

	mu      sync.Mutex
	runs    []source.Run
	version int
	readErr error
	// log has a line for each traced run, each event that was traced from the stream, and each message.
	log []string
}

func (a *fakeAgent) update(change func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	change()
}

func (a *fakeAgent) appendLog(line string) { a.update(func() { a.log = append(a.log, line) }) }

// writeRun replaces the session's run with one that has these events after its AgentStart.
func (a *fakeAgent) writeRun(isFinished bool, types ...event.Type) {
	run := source.Run{Key: event.NewKey("run"), Finished: isFinished}
	for _, eventType := range slices.Insert(types, 0, event.AgentStart) {
		run.Events = append(run.Events, event.Event{Type: eventType, Time: time.Now()})
	}
	a.update(func() { a.runs, a.version = []source.Run{run}, a.version+1 })
}

func (a *fakeAgent) assertLogAfter(t *testing.T, duration time.Duration, expected ...string) {
	t.Helper()
	time.Sleep(duration)
	synctest.Wait()
	a.update(func() { testutil.AssertEqual(t, "log", a.log, expected) })
}

func (*fakeAgent) Describe() source.Description { return source.Description{Name: "fake"} }

func (*fakeAgent) FindSession(source.Environment, string) (string, error) { return "/CANARY/file", nil }

func (a *fakeAgent) StatSession(string) (version string, err error) {
	if a.update(func() { version = strconv.Itoa(a.version) }); version == "0" {
		return "", fs.ErrNotExist
	}
	return version, nil
}

func (a *fakeAgent) ReadSession(_ context.Context, _ source.ReadRequest, emit func(*source.Run) error) (_ source.ReadResult, err error) {
	var runs []source.Run
	a.update(func() { runs, err = slices.Clone(a.runs), a.readErr })
	for i := range runs {
		_ = emit(&runs[i])
	}
	return source.ReadResult{}, err
}

func (*fakeAgent) GetCaptures() event.ContentKind { return 0 }

func (*fakeAgent) StoreRun(_ context.Context, _ *source.Run, final bool) bool { return final }

func (*fakeAgent) ListRun(context.Context, *source.Run) {}

func (a *fakeAgent) TraceRun(_ context.Context, run *source.Run) {
	last := run.Events[len(run.Events)-1]
	a.appendLog(fmt.Sprintf("file: %d events, %v%v", len(run.Events), last.Type, map[bool]string{true: " failed"}[last.Failure != 0]))
}

func (a *fakeAgent) Record(e *event.Event) { a.appendLog("stream: " + e.Type.String()) }

// startFollower returns a follower, and a function that stops it.
func startFollower(t *testing.T) (agent *fakeAgent, f *Follower, stop func()) {
	agent = &fakeAgent{}
	f = &Follower{
		findAgent:   func(string) (source.FollowedSource, bool) { return agent, true },
		getRecorder: func(source.Source) Recorder { return agent }, notify: agent.appendLog,
	}
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { f.Run(ctx) })
	return agent, f, func() { cancel(); running.Wait() }
}

func postHook(f *Follower, hook source.HookEvent) {
	f.postStreamRequest(streamRequest{HookEvent: hook, Since: time.Now()})
}

// writeStream writes a run that fails.
func writeStream(agent *fakeAgent, f *Follower) source.Sink {
	sink := f.NewStreamSink(StreamConfig{Agent: agent, Start: time.Now(), OpenFallback: func() source.Sink { return agent }})
	sink.Record(&event.Event{Type: event.Session, SessionID: "id"})
	sink.Record(&event.Event{Type: event.AgentStart})
	sink.Record(&event.Event{Type: event.AgentSettled, Failure: event.FailureAuth})
	return sink
}

func TestRunIsTracedOnceWithinOneSecondOfItsEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		agent, f, stop := startFollower(t)
		postHook(f, source.HookEvent{})
		agent.writeRun(false, event.TurnStart)
		agent.assertLogAfter(t, time.Minute)
		agent.writeRun(true, event.AgentSettled)
		agent.assertLogAfter(t, 200*time.Millisecond)
		agent.writeRun(true, event.TurnStart, event.AgentSettled) // the end was only apparent
		agent.assertLogAfter(t, time.Second, "file: 3 events, agent_settled")
		agent.writeRun(true, event.TurnStart, event.TurnEnd, event.AgentSettled)
		stop()
		agent.assertLogAfter(t, 0, "file: 3 events, agent_settled")
	})
}

func TestOpenRunIsClosedOnlyWhenAgentIsGone(t *testing.T) {
	for name, c := range map[string]struct {
		hook       source.HookEvent
		closedTime time.Duration
	}{
		"session ended":   {source.HookEvent{SessionEnded: true, AgentPID: os.Getpid()}, 2 * time.Second},
		"unknown process": {source.HookEvent{}, abandonTimeout + time.Second},
		"live process":    {source.HookEvent{AgentPID: os.Getpid()}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				agent, f, stop := startFollower(t)
				defer stop()
				postHook(f, c.hook)
				agent.writeRun(false, event.ToolStart)
				if c.closedTime == 0 {
					agent.assertLogAfter(t, idleTimeout+time.Second)
					stop()
					agent.assertLogAfter(t, 0)
					return
				}
				agent.assertLogAfter(t, c.closedTime/4)
				agent.assertLogAfter(t, c.closedTime*3/4, "file: 2 events, tool_execution_start")
			})
		})
	}
}

func TestIdleSessionIsDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, f, stop := startFollower(t)
		defer stop()
		postHook(f, source.HookEvent{})
		time.Sleep(idleTimeout + time.Second)
		synctest.Wait()
		testutil.AssertEqual(t, "sessions", len(f.sessions), 0)
	})
}

func TestStreamGivesOnlyTheMissingEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		agent, f, stop := startFollower(t)
		sink := writeStream(agent, f)
		time.Sleep(sessionFileTimeout / 2)
		agent.writeRun(false, event.TurnStart)
		time.Sleep(time.Minute)
		source.CloseSink(sink)
		stop()
		agent.assertLogAfter(t, 0, "file: 3 events, agent_settled failed")
	})
}

func TestRunIsOpenWhileFileLacksCallOfStream(t *testing.T) {
	for _, isKilled := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			agent, f, stop := startFollower(t)
			defer stop()
			sink := f.NewStreamSink(StreamConfig{Agent: agent, Start: time.Now()})
			sink.Record(&event.Event{Type: event.Session, SessionID: "id"})
			sink.Record(&event.Event{Type: event.AgentStart})
			sink.Record(&event.Event{Type: event.ToolStart})
			agent.writeRun(true, event.TurnEnd, event.AgentSettled)
			agent.assertLogAfter(t, time.Minute)
			if isKilled {
				source.CloseSink(sink)
				agent.assertLogAfter(t, time.Second, "file: 2 events, turn_end")
				return
			}
			agent.writeRun(true, event.ToolStart, event.TurnEnd, event.AgentSettled)
			agent.assertLogAfter(t, time.Second, "file: 4 events, agent_settled")
		})
	}
}

func TestStreamIsTracedIfFileIsLate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		agent, f, stop := startFollower(t)
		sink := writeStream(agent, f)
		expected := []string{"stream: session", "stream: agent_start", "stream: agent_settled"}
		agent.assertLogAfter(t, 2*time.Second, expected...)
		agent.writeRun(true, event.AgentSettled)
		sink.Record(&event.Event{Type: event.AgentStart})
		source.CloseSink(sink)
		stop()
		agent.assertLogAfter(t, 0, append(expected, "stream: agent_start")...)
	})
}

func TestReadErrorIsLoggedOnceWithoutPath(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		agent, f, stop := startFollower(t)
		defer stop()
		agent.update(func() {
			agent.version, agent.readErr = 1, &fs.PathError{Op: "open", Path: "/CANARY/file", Err: fs.ErrPermission}
		})
		f.postStreamRequest(streamRequest{Agent: "fake"})
		agent.assertLogAfter(t, time.Minute, "read a session of fake: open file: permission denied")
	})
}
