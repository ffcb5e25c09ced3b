package follower

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/agentotel/agentotel/cmd/agentotel/internal/registry"
	"github.com/agentotel/agentotel/cmd/agentotel/internal/session"
	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/source"
)

const (
	// settleTime is how long a finished run must stay unchanged. Agents rewrite a
	// response with its tool calls, or reconnect, up to about 200 ms after an apparent end.
	settleTime = 500 * time.Millisecond
	// An open run is read whole on each change. A pause of readPauseFactor times
	// the read's duration, up to maxReadPause, bounds the CPU time that a long one takes.
	readPauseFactor = 20
	maxReadPause    = time.Second
	// idleTimeout ends the following of a session without an open run. The next prompt's hook resumes it.
	idleTimeout = 10 * time.Minute
	// abandonTimeout closes an open run of an agent whose process id is not known.
	abandonTimeout = time.Hour
)

// followedSession is the state of one session. It is for one goroutine.
type followedSession struct {
	agent     source.FollowedSource
	recorder  Recorder
	notify    func(string)
	finalRuns map[event.Key]bool

	// request merges the requests for this session.
	request Request
	// stream is the copy of the session on the agent's stdout, or nil.
	stream *streamCopy

	version, cursor      string
	nextRead, lastChange time.Time
	lastError            string
	// hasRuns is true once the file has shown a run after request.Since.
	hasRuns bool
	// pendingRuns are read and not yet final, a parent before its sub-agents.
	pendingRuns []*pendingRun
}

type pendingRun struct {
	*source.Run
	lastChange time.Time
}

func newFollowedSession(agent source.FollowedSource, recorder Recorder, first Request, finalRuns map[event.Key]bool, notify func(string)) *followedSession {
	return &followedSession{agent: agent, recorder: recorder, request: first, finalRuns: finalRuns, notify: notify}
}

func (s *followedSession) update(request Request, stream *streamCopy) {
	if request.Path != "" && request.Path != s.request.Path {
		s.request.Path, s.version, s.cursor = request.Path, "", ""
	}
	if request.Since.Before(s.request.Since) {
		s.request.Since, s.version, s.cursor = request.Since, "", ""
	}
	s.request.AgentPID = cmp.Or(request.AgentPID, s.request.AgentPID)
	s.request.SessionEnded, s.request.IsNested = request.SessionEnded, request.IsNested
	s.request.Traceparent, s.request.Tracestate = request.Traceparent, request.Tracestate
	s.stream, s.lastChange = cmp.Or(stream, s.stream), time.Now()
}

// poll reads what is new and traces the runs that are final. isLast says that the follower is stopping.
func (s *followedSession) poll(isLast bool) (isEnded bool) {
	// The state is taken before the read, which then has everything that the agent wrote.
	isAlive := s.request.AgentPID != 0 && isProcessAlive(s.request.AgentPID)
	isEnded = isLast || s.hasEnded(isAlive)
	if s.stream == nil || !s.stream.isTraced() {
		s.readChanges(isEnded || s.stream != nil && !s.hasRuns && s.stream.isOverdue())
	}
	if s.stream != nil && !s.chooseSource(isEnded) {
		s.pendingRuns = nil
		return isEnded
	}
	canContinue := isAlive && !s.request.SessionEnded && s.stream == nil
	if s.stream != nil {
		s.applyStreamOutcome(isEnded)
	}
	s.pendingRuns = slices.DeleteFunc(s.pendingRuns, func(run *pendingRun) bool {
		isFinal := run.Finished && (isEnded || time.Since(run.lastChange) >= settleTime) || isEnded && !canContinue
		if isFinal {
			s.finalizeRun(run.Run)
		}
		return isFinal
	})
	return isEnded
}

func (s *followedSession) hasEnded(isAlive bool) bool {
	idleTime := time.Since(s.lastChange)
	switch {
	case s.stream != nil:
		return s.stream.isClosed()
	case s.request.AgentPID != 0 && !isAlive:
		return true
	case s.request.SessionEnded && !isAlive:
		return idleTime >= settleTime
	case s.request.SessionEnded: // an agent writes its totals after this hook, as it exits
		return idleTime >= 2*settleTime
	case len(s.pendingRuns) == 0:
		return idleTime >= idleTimeout
	}
	return !isAlive && idleTime >= abandonTimeout
}

// chooseSource decides between the file and the stream when it can, and reports whether the file is traced.
func (s *followedSession) chooseSource(isEnded bool) (usesFile bool) {
	if !s.hasRuns && !s.stream.isTraced() && (isEnded || s.stream.isOverdue()) {
		if s.stream.mayBeSaved && s.version != "" {
			// The file has no recent run, so the stream is an old one. The run store knows which of its runs are new.
			s.request.Since, s.version, s.cursor = time.Time{}, "", ""
			s.readChanges(true)
		}
		if !s.hasRuns {
			s.stream.trace()
		}
	}
	return s.hasRuns && s.stream.discard()
}

// applyStreamOutcome gives the last run the outcome that only the stream shows, such as a failed request or an unfinished call.
func (s *followedSession) applyStreamOutcome(isEnded bool) {
	for _, run := range slices.Backward(s.pendingRuns) {
		if run.Parent != (source.Parent{}) || run.Events[0].Type != event.AgentStart {
			continue
		}
		if s.stream.isAheadOf(run.Run) {
			run.Events, run.Finished = run.Events[:len(run.Events)-1], false
		} else if end, found := s.stream.getEnd(); isEnded && found && !run.Finished {
			run.Events = append(run.Events, end)
		}
		return
	}
}

func (s *followedSession) readChanges(ignorePause bool) {
	start := time.Now()
	if start.Before(s.nextRead) && !ignorePause {
		return
	}
	err := s.readIfChanged()
	s.nextRead = time.Now().Add(min(readPauseFactor*time.Since(start), maxReadPause))
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		return
	}
	// The session's directory is named after the working directory, and a detached follower's messages are stored.
	directory, _ := filepath.Split(s.request.Path)
	if message := strings.ReplaceAll(err.Error(), cmp.Or(directory, "\x00"), ""); message != s.lastError {
		s.lastError = message
		s.notify("read a session of " + s.request.Agent + ": " + message)
	}
}

func (s *followedSession) readIfChanged() error {
	version, err := s.statSession()
	if err != nil || version == s.version {
		return err
	}
	s.lastChange = time.Now()
	result, err := s.agent.ReadSession(context.Background(), source.ReadRequest{
		Path: s.request.Path, SessionID: s.request.SessionID, Cursor: s.cursor, Captures: s.recorder.GetCaptures(),
	}, s.receiveRun)
	if err == nil {
		s.version, s.cursor = version, result.Cursor
	}
	return err
}

func (s *followedSession) statSession() (version string, err error) {
	if s.request.Path != "" {
		if version, err = s.agent.StatSession(s.request.Path); !errors.Is(err, fs.ErrNotExist) {
			return version, err
		}
	}
	path, err := s.agent.FindSession(registry.GetEnvironment(), s.request.SessionID)
	if err != nil {
		return "", err
	}
	s.request.Path, s.cursor = path, ""
	return s.agent.StatSession(path)
}

func (s *followedSession) receiveRun(run *source.Run) error {
	if !slices.ContainsFunc(run.Events, func(e event.Event) bool { return !e.Time.Before(s.request.Since) }) {
		return nil
	}
	s.hasRuns = true
	index := slices.IndexFunc(s.pendingRuns, func(pending *pendingRun) bool { return pending.Key == run.Key })
	switch {
	case s.finalRuns[run.Key]: // if it has grown, the next import sends the rest
	case index < 0:
		s.pendingRuns = append(s.pendingRuns, &pendingRun{run, time.Now()})
	case len(s.pendingRuns[index].Events) == len(run.Events) && s.pendingRuns[index].Finished == run.Finished:
		s.pendingRuns[index].Run = run
		return nil
	default:
		s.pendingRuns[index] = &pendingRun{run, time.Now()}
	}
	if !run.Finished || s.finalRuns[run.Key] {
		s.recorder.StoreRun(s.getParentContext(run), run, false)
	}
	return nil
}

func (s *followedSession) finalizeRun(run *source.Run) {
	s.finalRuns[run.Key] = true
	ctx := s.getParentContext(run)
	if s.recorder.StoreRun(ctx, run, true) {
		s.recorder.TraceRun(ctx, run)
	} else if s.stream != nil && !run.Events[0].Time.Before(s.request.Since) {
		s.recorder.ListRun(ctx, run) // a hook's follower was first, and --report and --fail-on still need the run
	}
}

// getParentContext returns the span that TRACEPARENT named, and puts run in its trace.
// A sub-agent's parent is its tool call, so it inherits only a decision not to sample.
func (s *followedSession) getParentContext(run *source.Run) context.Context {
	ctx := session.Parent(s.request.Traceparent, s.request.Tracestate)
	if s.request.IsNested {
		ctx = session.MarkNested(ctx)
	}
	parent := trace.SpanContextFromContext(ctx)
	if parent.IsValid() {
		run.TraceID = parent.TraceID()
	}
	if run.Parent != (source.Parent{}) && parent.IsSampled() {
		return context.Background()
	}
	return ctx
}
