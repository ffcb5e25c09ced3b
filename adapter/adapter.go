// Package adapter turns what an agent does into OpenTelemetry spans and metrics.
//
// A Go agent loop reports through typed calls, starting at [Adapter.StartRun].
// A source of events, such as an agent's decoder, reports through a [Stream]. Either
// way, recording never waits for I/O and never fails: what cannot be kept is
// counted, and [Adapter.Shutdown] returns the counts.
//
// Everything here is safe for concurrent use. A nil *Adapter, and a zero or ended handle, do nothing.
package adapter

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/agentotel/agentotel/internal/otelenv"
	"github.com/agentotel/agentotel/internal/otlp"
	"github.com/agentotel/agentotel/internal/pipeline"
	"github.com/agentotel/agentotel/internal/pricing"
	"github.com/agentotel/agentotel/metrics"
	"github.com/agentotel/agentotel/redact"
)

// The bounds of the time that Shutdown waits for the host's callbacks.
const (
	minCallbackTimeout = 20 * time.Millisecond
	maxCallbackTimeout = 3 * time.Second
)

// Adapter is a telemetry backend for agents. Make one for the process.
type Adapter struct {
	config   Config
	resource *resource.Resource
	policy   *redact.Policy
	pipeline *pipeline.Pipeline
	meters   *meters
	prices   *pricing.Table

	tracerProvider func() *sdktrace.TracerProvider
	// exportedProviders has a key for each tracer provider whose GenAI spans pass through the adapter.
	exportedProviders sync.Map

	runs runRegistry

	shutdown sync.Once
	final    Report
}

// New validates config and starts export in the background. It fails only for an invalid field of config:
// an invalid variable is reported to [Config.OnWarning].
func New(config Config) (*Adapter, error) {
	if err := config.validate(); err != nil {
		return nil, err
	}
	config.setDefaults()
	resolved := config.resolveSettings()
	if err := resolved.ConfigError(); err != nil {
		return nil, err
	}
	if config.Sampler == nil {
		config.Sampler = resolved.Sampler
	}
	a := &Adapter{config: config, resource: resolved.NewResource(config.ServiceName, config.Resource), policy: redact.New(config.Redact)}
	a.prices = pricing.NewTable(config.Prices)
	a.tracerProvider = sync.OnceValue(a.newTracerProvider)
	if err := a.startExport(resolved); err != nil {
		return nil, err
	}
	if config.Resolved == nil && config.OnWarning != nil {
		for _, err := range resolved.Errors {
			a.runs.callHost(func() { config.OnWarning(err) })
		}
	}
	return a, nil
}

func (a *Adapter) startExport(resolved *otelenv.Resolved) (err error) {
	config := a.config.newPipelineConfig(resolved)
	if a.meters, err = newMeters(a, resolved.GetTemporality(a.config.Delta), config.Metrics != nil); err != nil {
		return err
	}
	config.Resource, config.Cumulative, config.CollectHealthMetrics = otlp.EncodeResource(a.resource), a.meters.cumulative, a.meters.collectHealth
	a.pipeline = pipeline.Start(config)
	a.meters.pipeline = a.pipeline.Metrics
	// A host's provider may collect at once, so this comes after the pipeline exists.
	if err := observeHealth(a.meters.healthProvider, func() metrics.Health { return a.Report().Health }, a.meters.cumulative); err != nil {
		a.Shutdown(context.Background())
		return err
	}
	if config.Metrics != nil {
		// Each cumulative collection repeats every series, so an interval that the user has set is not shortened.
		interval := cmp.Or(a.config.MetricInterval, resolved.MetricInterval)
		go a.meters.collectPeriodically(cmp.Or(interval, defaultMetricInterval), !a.meters.cumulative || interval == 0, config.Spool.Dir != "")
	}
	return nil
}

// Policy returns the redaction policy, so that other records of a run can name things as its spans do.
func (a *Adapter) Policy() *redact.Policy {
	if a == nil {
		return redact.New(redact.Config{})
	}
	return a.policy
}

// Report returns the current ledgers.
func (a *Adapter) Report() Report {
	if a == nil {
		return Report{}
	}
	spans, points := a.pipeline.Ledgers()
	return Report{
		Spans: spans, Metrics: points,
		Limits:       a.runs.getLimits(),
		SpanFailures: a.pipeline.Spans.Failures(), MetricFailures: a.pipeline.Metrics.Failures(),
		LastError: a.pipeline.LastError(),
	}
}

// Flush sends the spans that have ended and the metrics so far, and retries until ctx ends or the spool has taken them.
// It returns an error if any of that is still buffered or spooled, or if anything was lost since the previous Flush.
func (a *Adapter) Flush(ctx context.Context) error {
	if a == nil {
		return nil
	}
	ctx, cancel := a.withDeadline(ctx)
	defer cancel()
	metricsErr := make(chan error, 1)
	go func() { metricsErr <- a.meters.flush(ctx) }()
	return cmp.Or(a.pipeline.Spans.Flush(ctx), <-metricsErr)
}

// Shutdown ends what is open as incomplete, sends or spools what is buffered, and returns the final
// report by ctx's deadline, whatever the backend does. It does not wait for a backend that refuses
// connections; call Flush first for that. A ctx that is already cancelled, such as that of
// signal.NotifyContext, is replaced by [Config.ShutdownTimeout]. Later calls return the same report.
func (a *Adapter) Shutdown(ctx context.Context) Report {
	if a == nil {
		return Report{}
	}
	a.shutdown.Do(func() {
		if errors.Is(ctx.Err(), context.Canceled) {
			ctx = context.WithoutCancel(ctx)
		}
		ctx, cancel := a.withDeadline(ctx)
		defer cancel()
		withCallbackTimeout(ctx, func(ctx context.Context) { runUntilDone(ctx, a.runs.endAll) })
		a.pipeline.Spans.Close(ctx)
		withCallbackTimeout(ctx, a.meters.stop)
		a.pipeline.Close(ctx)
		a.final = a.Report()
	})
	return a.final
}

func (a *Adapter) withDeadline(ctx context.Context) (context.Context, context.CancelFunc) {
	if _, hasDeadline := ctx.Deadline(); hasDeadline {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, a.config.ShutdownTimeout)
}

// withCallbackTimeout gives a step that calls the host a third of the time that ctx has left, so that a
// callback that blocks leaves the rest for export. A step always gets minCallbackTimeout.
func withCallbackTimeout(ctx context.Context, step func(context.Context)) {
	deadline, _ := ctx.Deadline()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), min(max(time.Until(deadline)/3, minCallbackTimeout), maxCallbackTimeout))
	defer cancel()
	step(ctx)
}

// runUntilDone runs job on another goroutine, and stops waiting for it when ctx ends.
func runUntilDone(ctx context.Context, job func()) (completed bool) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		job()
	}()
	select {
	case <-done:
		return true
	case <-ctx.Done():
		return false
	}
}
