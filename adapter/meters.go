package adapter

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/noop"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/agentotel/agentotel/internal/instruments"
	"github.com/agentotel/agentotel/internal/pipeline"
)

// runEndDelay puts the runs that end together into one collection. With the
// pipeline's own delays, a run's metrics are sent or spooled within 1 s.
const runEndDelay = 400 * time.Millisecond

// meters holds the agent instruments, and collects metrics into the pipeline. The SDK's
// periodic reader is not used: it loses a delta that fails, and does not keep a deadline.
type meters struct {
	// Instruments is nil if nothing reads metrics.
	*instruments.Instruments
	// getHostProvider returns the provider for the host's own instruments.
	getHostProvider func() metric.MeterProvider
	healthProvider  metric.MeterProvider
	cumulative      bool

	// The health metrics have their own reader, so that at exit they can be read after the last spans have
	// gone. So have the host's, whose callbacks may block. All are nil unless the pipeline exports metrics.
	agentReader, healthReader *metricReader
	hostReader                atomic.Pointer[metricReader]

	pipeline          *pipeline.SignalPipeline
	stopped, runEnded chan struct{}
}

func newMeters(a *Adapter, temporality sdkmetric.TemporalitySelector, exported bool) (*meters, error) {
	var provider metric.MeterProvider = noop.NewMeterProvider()
	m := &meters{cumulative: true, stopped: make(chan struct{}), runEnded: make(chan struct{}, 1)}
	if a.config.MeterProvider != nil {
		provider = a.config.MeterProvider
	}
	m.healthProvider, m.getHostProvider = provider, func() metric.MeterProvider { return m.healthProvider }
	if exported {
		m.cumulative = temporality(sdkmetric.InstrumentKindCounter) == metricdata.CumulativeTemporality
		m.agentReader, m.healthReader = newMetricReader(temporality, a.resource), newMetricReader(temporality, a.resource)
		provider, m.healthProvider = m.agentReader.provider, m.healthReader.provider
		m.getHostProvider = sync.OnceValue(func() metric.MeterProvider {
			m.hostReader.Store(newMetricReader(temporality, a.resource))
			return m.hostReader.Load().provider
		})
	}
	var err error
	if exported || a.config.MeterProvider != nil {
		m.Instruments, err = instruments.New(provider)
	}
	return m, err
}

// notifyRunEnd schedules a collection, so that a kill loses little. It never blocks.
func (m *meters) notifyRunEnd() {
	select {
	case m.runEnded <- struct{}{}:
	default:
	}
}

// collectPeriodically runs until stop. With afterRunEnd it also collects soon after each run's end.
func (m *meters) collectPeriodically(interval time.Duration, afterRunEnd, hasSpool bool) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	var runEndTimer <-chan time.Time
	for {
		runEnded := m.runEnded
		if runEndTimer != nil || !afterRunEnd {
			runEnded = nil
		}
		select {
		case <-m.stopped:
			return
		case <-runEnded:
			runEndTimer = time.After(runEndDelay)
			continue
		case <-runEndTimer:
		case <-ticker.C:
		}
		// What is not collected now stays in the SDK's sums, where it merges with later measurements.
		if m.pipeline.AboveHighWatermark() || !m.pipeline.Idle() && (m.cumulative || !hasSpool) {
			if runEndTimer != nil {
				runEndTimer = time.After(runEndDelay)
			}
			continue
		}
		runEndTimer = nil
		select {
		case <-m.runEnded: // this collection includes that run
		default:
		}
		m.agentReader.collect(m.pipeline)
		// During an outage each collection would spool the count of the failures since the last.
		if !m.pipeline.IsFailing() {
			m.collectHealth()
		}
		if reader := m.hostReader.Load(); reader != nil && !reader.isCollecting() {
			go reader.collect(m.pipeline)
		}
	}
}

func (m *meters) collectHealth() { m.healthReader.collect(m.pipeline) }

// collectHost stops waiting for the host's callbacks when ctx ends.
func (m *meters) collectHost(ctx context.Context) (completed bool) {
	reader := m.hostReader.Load()
	return reader == nil || runUntilDone(ctx, func() { reader.collect(m.pipeline) })
}

func (m *meters) flush(ctx context.Context) error {
	if !m.pipeline.Enabled() {
		return nil
	}
	select {
	case <-m.stopped:
		return m.pipeline.Flush(ctx)
	default:
	}
	m.agentReader.collect(m.pipeline)
	m.collectHealth()
	var err error
	if !m.collectHost(ctx) {
		err = errors.New("metrics: a callback of the host did not return in time")
	}
	return errors.Join(err, m.pipeline.Flush(ctx))
}

// stop makes the last collections, except that of the health metrics, which the pipeline makes.
func (m *meters) stop(ctx context.Context) {
	close(m.stopped)
	if !m.pipeline.Enabled() {
		return
	}
	m.agentReader.collect(m.pipeline)
	if !m.collectHost(ctx) {
		m.pipeline.Drop(1) // the number of data points is unknown
	}
}
