package session

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/agentotel/agentotel/adapter"
	"github.com/agentotel/agentotel/cmd/agentotel/internal/replay"
	"github.com/agentotel/agentotel/cmd/agentotel/internal/store"
	"github.com/agentotel/agentotel/cmd/agentotel/internal/watchdog"
	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/internal/otlp"
	"github.com/agentotel/agentotel/source"
)

// firstProgressDelay is the time from a stream's first event to the first save of its open run.
const firstProgressDelay = 200 * time.Millisecond

// runStoreObserver records the session's runs and acknowledged spans in the run store.
type runStoreObserver struct {
	// store is shared with the other observers. It is closed after them.
	store       *store.Store
	writer      *store.Writer
	service     string
	source      string
	destination string
	getReplayer func() (*replay.Replayer, error)
}

// prepareRunStore sets s.runStore, unless there is no state directory, and has the adapter report to it.
func (s *Session) prepareRunStore(config *adapter.Config) {
	if s.settings.StateDir == "" {
		return
	}
	o := &runStoreObserver{store: store.New(s.settings.StateDir), service: s.service, source: s.agent.Name}
	if destination := s.settings.Destination(otlp.Traces); destination != nil {
		o.destination = destination.ID()
	}
	o.store.OnMessage = s.notify
	o.writer = o.store.NewWriter(store.WriterConfig{Destination: o.destination})
	o.getReplayer = sync.OnceValues(func() (*replay.Replayer, error) { return replay.New(s.settings) })
	s.runStore, config.OnSpansDelivered = o, o.writer.AddDeliveredSpans
}

func startRunStore(s *Session) (observer, error) {
	if s.runStore == nil {
		return nil, nil
	}
	return s.runStore, nil
}

func (s *Session) closeRunStore(ctx context.Context) {
	if s.runStore != nil {
		s.runStore.store.CloseWithin(ctx)
	}
}

func (o *runStoreObserver) observeStream(config *adapter.StreamConfig, info StreamInfo) {
	if info.Followed {
		return
	}
	recorder := o.writer.NewRecorder(o.service, o.source, store.GetProjectName(info.WorkingDirectory))
	config.OnUsage = chain2(config.OnUsage, recorder.AddUsage)
	config.OnToolEnd = chain2(config.OnToolEnd, recorder.AddToolCall)
	config.OnRunEnd = chain(config.OnRunEnd, recorder.EndRun)
	config.OnStandaloneSpan = chain(config.OnStandaloneSpan, recorder.EndStandaloneSpan)

	// Only an event changes the progress, so an idle or closed stream has no timer.
	var scheduled atomic.Bool
	delay := firstProgressDelay
	saveProgress := func() {
		scheduled.Store(false)
		if progress, isOpen := info.getStream().GetProgress(); isOpen {
			recorder.SetProgress(progress)
		}
	}
	config.OnEvent = chain(config.OnEvent, func(*event.Event) {
		if !scheduled.Load() && !scheduled.Swap(true) {
			time.AfterFunc(delay, saveProgress)
			delay = store.ProgressInterval
		}
	})
}

func (o *runStoreObserver) close(ctx context.Context, waitForReport func() Report) error {
	waitForReport() // for the last acknowledgements
	return o.writer.Close(ctx)
}

// ClaimRun stores a run that a follower has read from a session file, under the span in ctx if there is one.
// Until final is true, the run is stored as open. With final, ClaimRun reports whether this process is the
// one to export the run, and sets its ids. If the store fails or ctx ends first, it returns final.
func (s *Session) ClaimRun(ctx context.Context, run *source.Run, final bool) (claimed bool) {
	if s.runStore == nil {
		return final
	}
	replayer, err := s.runStore.getReplayer()
	if err != nil {
		return final
	}
	row := replayer.NewSummarizer(ctx, &s.agent).Summarize(run)
	if row == nil {
		return false
	}
	row.Service, row.Destination, row.Nested = s.service, s.runStore.destination, row.Nested || Nested(ctx)

	var stored *store.Run
	saveErr, timeoutErr := watchdog.Call(ctx, func() error {
		return s.runStore.store.Update(ctx, func(tx *store.Tx) (err error) {
			stored, err = tx.SaveFollowedRun(row, final)
			return err
		})
	})
	if timeoutErr != nil || saveErr != nil {
		return final
	}
	if stored != nil {
		replay.SetIDs(run, stored)
	}
	return stored != nil
}
