package sdktest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"slices"
	"testing"
	"time"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"golang.org/x/sys/unix"

	"github.com/agentotel/agentotel/adapter"
	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/integrations/genaihttp"
	"github.com/agentotel/agentotel/integrations/internal/mockmodel"
	"github.com/agentotel/agentotel/internal/testutil"
)

const (
	// minChunksPerRound puts several short replies into a round, so that its time includes costs that only some replies have.
	minChunksPerRound = 500
	// repliesPerExport keeps the spans below the batch size, so that no export starts in a time slice.
	repliesPerExport = 200
	// eventsPerTimeSlice takes an SDK under 1 ms, in which the machine's load changes little.
	eventsPerTimeSlice = 64
	// minHeapGoalBytes is the runtime's.
	minHeapGoalBytes = 4 << 20
)

// BenchmarkStreamOverhead reports what the transport adds to an SDK's CPU time for a streamed reply, as the median of its rounds.
//
//   - overhead-% has all that happens until the reply is read, with the adapter's spans and metrics, and garbage collection.
//   - export-% is the later OTLP export of those spans, with the backend's CPU time.
//
// The baseline and the traced SDK read their replies in alternating time slices, so that the machine's load affects both alike.
// A garbage collection in a slice would outweigh the difference, so it runs between slices and is shared by allocated bytes.
func BenchmarkStreamOverhead(b *testing.B) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	for _, sdk := range sdks {
		for _, chunkCount := range []int{50, 500, 5000} {
			b.Run(fmt.Sprintf("%s/%d-chunks", sdk.name, chunkCount), func(b *testing.B) { measureOverhead(b, sdk, mockmodel.Step{ChunkCount: chunkCount}) })
		}
	}
}

func measureOverhead(b *testing.B, sdk sdk, step mockmodel.Step) {
	var summary event.RunSummary
	telemetry := newExportingAdapter(b, func(ended event.RunSummary) { summary = ended })
	run := telemetry.StartRun(b.Context(), adapter.RunInfo{})
	ctx := run.Context(b.Context())
	loops := [2]resumeFunc{
		startReplyLoop(ctx, b, sdk, step, func(base http.RoundTripper) http.RoundTripper { return base }),
		startReplyLoop(ctx, b, sdk, step, func(base http.RoundTripper) http.RoundTripper { return genaihttp.NewTransport(base) }),
	}
	flushSpans := func() { testutil.RequireNoError(b, telemetry.Flush(b.Context())) }
	new(comparison).runRound(b, loops) // encodes the responses
	flushSpans()                       // connects

	var measured comparison
	var exportTime float64
	replyCount, repliesPerRound := 0, getRepliesPerRound(step)
	for b.Loop() {
		measured.runRound(b, loops)
		if replyCount += repliesPerRound; replyCount%repliesPerExport == 0 {
			exportTime += measureCPUTime(b, flushSpans)
		}
	}
	exportTime += measureCPUTime(b, flushSpans)
	run.End(nil)
	testutil.AssertEqual(b, "output tokens", summary.Usage.Output, int64(repliesPerRound+replyCount)*mockmodel.Usage.Output)
	testutil.AssertEqual(b, "dropped spans", summary.SpansDropped, 0)

	baselineTime, tracedTime := measured.getTotalTimes()
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(1e6*baselineTime/float64(replyCount), "sdk-µs")
	b.ReportMetric(100*(tracedTime/baselineTime-1), "overhead-%")
	b.ReportMetric(100*(getMedian(measured.ratios)-1), "overhead-without-gc-%")
	b.ReportMetric(100*exportTime/baselineTime, "export-%")
}

func getRepliesPerRound(step mockmodel.Step) int { return max(1, minChunksPerRound/step.ChunkCount) }

// comparison accumulates the rounds of two loops, the baseline at index 0 and the traced one at 1. Times are CPU seconds.
type comparison struct {
	baselineTime, gcTime float64
	allocatedBytes       [2]float64
	// ratios has the traced time divided by the baseline time, for each round.
	ratios []float64
}

func (c *comparison) runRound(b *testing.B, loops [2]resumeFunc) {
	var cpuTimes [2]float64
	for roundEnded := false; !roundEnded; {
		for _, i := range rand.Perm(len(loops)) {
			if readMetric("/memory/classes/heap/objects:bytes") >= max(minHeapGoalBytes, 2*readMetric("/gc/heap/live:bytes")) {
				c.gcTime += measureCPUTime(b, runtime.GC)
			}
			startBytes := readMetric("/gc/heap/allocs:bytes")
			cpuTimes[i] += measureCPUTime(b, func() { roundEnded, _ = loops[i]() })
			c.allocatedBytes[i] += readMetric("/gc/heap/allocs:bytes") - startBytes
		}
	}
	c.baselineTime += cpuTimes[0]
	c.ratios = append(c.ratios, cpuTimes[1]/cpuTimes[0])
}

// getTotalTimes includes each loop's share of garbage collection. It uses the median ratio, since a preemption inflates some rounds.
func (c *comparison) getTotalTimes() (baselineTime, tracedTime float64) {
	gcTimePerByte := c.gcTime / (c.allocatedBytes[0] + c.allocatedBytes[1])
	return c.baselineTime + gcTimePerByte*c.allocatedBytes[0], c.baselineTime*getMedian(c.ratios) + gcTimePerByte*c.allocatedBytes[1]
}

// newExportingAdapter returns an adapter that exports a partial batch only when it is flushed. Its backend discards the spans.
func newExportingAdapter(b *testing.B, onRunEnd func(event.RunSummary)) *adapter.Adapter {
	backend := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		_, _ = io.Copy(io.Discard, request.Body) // a failed export fails Flush
	}))
	b.Cleanup(backend.Close)
	telemetry, err := adapter.New(adapter.Config{
		Endpoint: backend.URL, Protocol: "http/protobuf", ShutdownTimeout: time.Minute, OnRunEnd: onRunEnd,
		MeterProvider: sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewManualReader())),
		Prices:        map[string]event.Price{mockmodel.Model: mockmodel.Price},
		Getenv:        func(name string) string { return map[string]string{"OTEL_BSP_SCHEDULE_DELAY": "600000"}[name] },
	})
	testutil.RequireNoError(b, err)
	b.Cleanup(func() { telemetry.Shutdown(context.Background()) })
	return telemetry
}

// resumeFunc resumes a coroutine for eventsPerTimeSlice events, or until its round ends.
type resumeFunc func() (roundEnded, ok bool)

// startReplyLoop starts a coroutine in which sdk reads one reply after another.
func startReplyLoop(ctx context.Context, b *testing.B, sdk sdk, step mockmodel.Step, wrapTransport func(http.RoundTripper) http.RoundTripper) resumeFunc {
	next, stop := iter.Pull(func(yield func(roundEnded bool) bool) {
		var eventCount int
		client := &http.Client{Transport: wrapTransport(&replayTransport{step: step, onRead: func() {
			if eventCount++; eventCount%eventsPerTimeSlice == 0 {
				yield(false)
			}
		}})}
		for running := true; running; running = yield(true) {
			for range getRepliesPerRound(step) {
				if err := sdk.runLoop(ctx, loopConfig{url: "https://model.invalid", client: client, streamed: true}); err != nil {
					b.Fatal(err)
				}
			}
		}
	})
	b.Cleanup(stop)
	return next
}

// replayTransport responds from memory, one event for each Read, so that neither a server nor system calls dilute the overhead.
type replayTransport struct {
	step     mockmodel.Step
	onRead   func()
	response *httptest.ResponseRecorder
}

func (t *replayTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if t.response == nil {
		t.response = httptest.NewRecorder()
		mockmodel.Respond(t.response, request, 0, t.step)
	}
	body := &eventReader{unread: t.response.Body.Bytes(), onRead: t.onRead}
	return &http.Response{StatusCode: http.StatusOK, Header: t.response.Header(), Body: io.NopCloser(body), Request: request}, nil
}

type eventReader struct {
	unread []byte
	onRead func()
}

func (r *eventReader) Read(buffer []byte) (int, error) {
	if len(r.unread) == 0 {
		return 0, io.EOF
	}
	r.onRead()
	byteCount := copy(buffer, r.unread[:bytes.Index(r.unread, []byte("\n\n"))+2])
	r.unread = r.unread[byteCount:]
	return byteCount, nil
}

func readMetric(name string) float64 {
	samples := []metrics.Sample{{Name: name}}
	metrics.Read(samples)
	return float64(samples[0].Value.Uint64())
}

// measureCPUTime returns the seconds of CPU time that the process uses during call.
func measureCPUTime(b *testing.B, call func()) float64 {
	var start, end unix.Timespec
	startErr := unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &start)
	call()
	testutil.RequireNoError(b, errors.Join(unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &end), startErr))
	return time.Duration(end.Nano() - start.Nano()).Seconds()
}

func getMedian(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
