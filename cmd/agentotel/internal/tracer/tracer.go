// Package tracer is the telemetry of `agentotel run` and `pipe`. It traces the agent's
// output and session files, and merges the reports of the processes that the agent started.
//
// All of it runs off the relay, and [Tracer.Finish] returns in bounded time whatever blocks.
package tracer

import (
	"context"
	"fmt"
	"time"

	"github.com/agentotel/agentotel/adapter"
	"github.com/agentotel/agentotel/cmd/agentotel/internal/follower"
	"github.com/agentotel/agentotel/cmd/agentotel/internal/messagelog"
	"github.com/agentotel/agentotel/cmd/agentotel/internal/registry"
	"github.com/agentotel/agentotel/cmd/agentotel/internal/relay"
	"github.com/agentotel/agentotel/cmd/agentotel/internal/rundir"
	"github.com/agentotel/agentotel/cmd/agentotel/internal/session"
	"github.com/agentotel/agentotel/cmd/agentotel/internal/settings"
	"github.com/agentotel/agentotel/source"
)

// Config describes one `run` or `pipe`.
type Config struct {
	// GetSettings blocks while the configuration file is read.
	GetSettings func() *settings.Settings
	// Agent is nil if it is not known. The output's format is then detected.
	Agent source.Source
	// ReadsOutput is false if the agent's stdout has no events.
	ReadsOutput bool
	// CommandLine is what `run` starts. It is empty for `pipe`.
	CommandLine []string
	// AgentParentPID is the process that started the agent.
	AgentParentPID int
	// Directory is where the agent's hooks and extensions report. It may be empty.
	Directory rundir.Directory
	// WriteMessage writes a line to stderr, and can block. With DeferMessages it is called only by [Tracer.Finish].
	WriteMessage  func(string)
	DeferMessages bool
}

// Tracer traces one launch.
type Tracer struct {
	// Tap takes the agent's output. It is nil without [Config.ReadsOutput].
	Tap *relay.Tap

	config   Config
	start    time.Time
	messages *messagelog.Writer
	sessions *session.Group
	decoder  source.Decoder

	follower     *follower.Follower
	stopFollower context.CancelFunc
	followerDone chan struct{}
}

// Start does no I/O. Call it before the agent starts.
func Start(config Config) *Tracer {
	t := &Tracer{config: config, start: time.Now(), followerDone: make(chan struct{})}
	t.messages = messagelog.Start(config.WriteMessage, config.DeferMessages)
	t.sessions = &session.Group{GetSettings: config.GetSettings, Notify: t.Log}

	t.follower = follower.New(t.sessions, config.Directory)
	ctx, cancel := context.WithCancel(context.Background())
	t.stopFollower = cancel
	go func() {
		defer close(t.followerDone)
		t.follower.Run(ctx)
	}()

	if config.ReadsOutput {
		candidates := registry.List[source.StreamSource]()
		if agent, isKnown := config.Agent.(source.StreamSource); isKnown {
			candidates = []source.StreamSource{agent}
			go t.sessions.GetSession(agent) // connects to the backend while the agent starts
		}
		t.decoder = newFormatDetector(candidates, t.newDecoder)
		t.Tap = relay.StartTap(t.decoder)
	}
	return t
}

// Log queues a message for stderr. It never blocks.
func (t *Tracer) Log(message string) { t.messages.Log(message) }

// LogError is [Tracer.Log] for an error, which may be nil.
func (t *Tracer) LogError(err error) {
	if err != nil {
		t.Log(err.Error())
	}
}

func (t *Tracer) logf(format string, arguments ...any) { t.Log(fmt.Sprintf(format, arguments...)) }

func (t *Tracer) newDecoder(agent source.StreamSource) source.Decoder {
	return agent.NewDecoder(&lazySink{
		open:           func(isRelayed bool) source.Sink { return t.openSink(agent, isRelayed) },
		isInputRelayed: func() bool { return t.Tap.IsInputRelayed() },
	})
}

// openSink exports no stream that isRelayed, which another agentotel has traced. The run store decides for session files.
func (t *Tracer) openSink(agent source.Source, isRelayed bool) source.Sink {
	if isRelayed && len(t.config.CommandLine) > 0 {
		return discardSink{} // that process is under this one, and passes its report here
	}
	s := t.sessions.GetSession(agent)
	if s == nil {
		return discardSink{}
	}
	launch := registry.Launch{Start: t.start, CommandLine: t.config.CommandLine, ParentPID: t.config.AgentParentPID, IsRelayed: isRelayed}
	openStream := func() source.Sink {
		if !isRelayed {
			return registry.WrapStream(agent, s.NewStream(session.Inbound(), adapter.StreamConfig{}), launch, t.Log)
		}
		t.Log("the agentotel that writes this stream traces it, so it is not exported again here")
		stream, err := s.NewListedStream(session.Inbound())
		if t.LogError(err); err != nil {
			return discardSink{}
		}
		return registry.WrapStream(agent, stream, launch, t.Log)
	}
	followed, hasSessionFiles := agent.(source.FollowedSource)
	if !hasSessionFiles {
		return openStream()
	}
	return t.follower.NewStreamSink(follower.StreamConfig{
		Agent: followed, Start: t.start, MayBeSaved: t.config.Agent == nil, Captures: s.GetCaptures, OpenFallback: openStream,
	})
}
