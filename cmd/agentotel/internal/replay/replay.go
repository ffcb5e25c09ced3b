// Package replay turns a run from a session file into a row of the run store, and into spans.
//
// It uses an adapter that exports nothing, so that old runs move no metric and no alert,
// and their numbers are checked, redacted and priced as those of a live run are.
package replay

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/trace"

	"github.com/agentotel/agentotel/adapter"
	"github.com/agentotel/agentotel/cmd/agentotel/internal/settings"
	"github.com/agentotel/agentotel/cmd/agentotel/internal/store"
	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/source"
)

// maxRunBytes leaves 192 MiB for a run's leaf spans, which is about 600,000.
const maxRunBytes = 256 << 20

// Replayer replays runs. It is safe for concurrent use.
type Replayer struct{ adapter *adapter.Adapter }

// New returns a replayer with the privacy settings and prices of s. It starts no goroutine.
func New(s *settings.Settings) (*Replayer, error) {
	offline, err := adapter.New(adapter.Config{Getenv: getOfflineVariable, Redact: s.Redact, Prices: s.Prices})
	return &Replayer{offline}, err
}

func getOfflineVariable(name string) string {
	if name == "OTEL_SDK_DISABLED" {
		return "true"
	}
	return ""
}

// NewLiveStream returns a stream for events as they arrive, which only calls the callbacks in config.
func (r *Replayer) NewLiveStream(ctx context.Context, config adapter.StreamConfig) *adapter.Stream {
	return r.adapter.NewStream(ctx, config)
}

func (r *Replayer) newStream(ctx context.Context, agent *source.Description, config adapter.StreamConfig) *adapter.Stream {
	config.Agent, config.Tools, config.Replay = agent.Name, agent.Tools, true
	return r.adapter.NewStream(ctx, config)
}

// EncodeSpans returns the spans of run as OTLP requests, under the ids of the stored row.
func (r *Replayer) EncodeSpans(agent *source.Description, run *source.Run, row *store.Run) (requests [][]byte, err error) {
	ctx := context.Background()
	SetIDs(run, row)
	if row.ParentSpanID != [8]byte{} && run.Parent.Call.IsZero() {
		ctx = trace.ContextWithRemoteSpanContext(ctx, trace.NewSpanContext(trace.SpanContextConfig{
			TraceID: run.TraceID, SpanID: row.ParentSpanID, TraceFlags: trace.FlagsSampled,
		}))
	}
	addSpans := func(summary event.RunSummary) {
		if requests = append(requests, summary.Spans); summary.SpansOmitted > 0 {
			err = errors.New("a run has over 192 MiB of spans, and was left out")
		}
	}
	stream := r.newStream(ctx, agent, adapter.StreamConfig{
		Nested: row.Nested, MaxRetainedSpanBytes: maxRunBytes, OnRunEnd: addSpans, OnStandaloneSpan: addSpans,
	})
	run.Replay(stream)
	stream.Close()
	return requests, err
}

// SetIDs makes run replay under the ids of the stored row.
func SetIDs(run *source.Run, row *store.Run) { run.TraceID, run.SpanID = row.GetTraceID(), row.SpanID }
