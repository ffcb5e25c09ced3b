package session

import (
	"context"
	"time"

	"github.com/agentotel/agentotel/adapter"
	"github.com/agentotel/agentotel/cmd/agentotel/internal/replay"
	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/source"
)

// storeBypassPeriod is how long a run store that timed out is not asked again, so that each run does not wait for it.
const storeBypassPeriod = 10 * time.Second

// StoreRun is [Session.ClaimRun] within half of the deadline. It is for one goroutine.
func (s *Session) StoreRun(ctx context.Context, run *source.Run, final bool) (claimed bool) {
	if time.Since(s.storeTimedOutAt) < storeBypassPeriod {
		return final
	}
	ctx, cancel := context.WithTimeout(ctx, s.settings.Deadline/2)
	defer cancel()
	if claimed = s.ClaimRun(ctx, run, final); ctx.Err() != nil {
		s.storeTimedOutAt = time.Now()
	}
	return claimed
}

// TraceRun traces a run that was read from a session file, under the span in ctx.
func (s *Session) TraceRun(ctx context.Context, run *source.Run) {
	config := adapter.StreamConfig{Replay: true, Nested: run.Parent != source.Parent{}}
	stream := s.NewStreamWithInfo(ctx, config, StreamInfo{WorkingDirectory: run.WorkingDirectory, Followed: true})
	run.Replay(stream)
	stream.Close()
}

// ListRun adds a run that another process has claimed to the report, and sends nothing.
func (s *Session) ListRun(ctx context.Context, run *source.Run) {
	if s.runStore == nil { // without a store, every claim succeeds
		return
	}
	replayer, err := s.runStore.getReplayer()
	if s.logError(err); err != nil {
		return
	}
	switch row := replayer.NewSummarizer(ctx, &s.agent).Summarize(run); {
	case row == nil:
	case row.Standalone:
		s.runs.addStandaloneSpan(row.RunSummary)
	default:
		s.runs.addRun(row.RunSummary)
	}
}

// NewListedStream returns a stream whose runs another process exports. They are only added to the report.
func (s *Session) NewListedStream(ctx context.Context) (*adapter.Stream, error) {
	replayer, err := replay.New(s.settings)
	if err != nil {
		return nil, err
	}
	config := adapter.StreamConfig{Agent: s.agent.Name, Tools: s.agent.Tools, Nested: Nested(ctx)}
	s.runs.observeStream(&config)
	return replayer.NewLiveStream(ctx, config), nil
}

// GetCaptures returns the kinds of content that the session accepts now.
func (s *Session) GetCaptures() event.ContentKind { return s.Adapter.Policy().Captures() }
