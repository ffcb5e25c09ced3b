package sdktest

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"go.opentelemetry.io/otel"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/agentotel/agentotel/adapter"
	"github.com/agentotel/agentotel/adapter/adaptertest"
	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/integrations/genaihttp"
	"github.com/agentotel/agentotel/integrations/internal/fixture"
	"github.com/agentotel/agentotel/integrations/internal/mockmodel"
	"github.com/agentotel/agentotel/internal/testutil"
)

// The Anthropic SDK traces its calls through the global provider, with gen_ai.usage.* of its own.

var (
	messageParams = anthropic.MessageNewParams{Model: mockmodel.Model, MaxTokens: 100}
	requestInfo   = adapter.RequestInfo{Provider: "anthropic", Model: mockmodel.Model}
)

// tracedHost is a program with a global tracer provider and one run.
type tracedHost struct {
	*fixture.Fixture
	t *testing.T
	// hostSpans has the spans that do not pass through the adapter.
	hostSpans *tracetest.InMemoryExporter
	run       *adapter.Run
}

func startTracedHost(t *testing.T, providerKind string) *tracedHost {
	host := &tracedHost{Fixture: fixture.New(t), t: t, hostSpans: tracetest.NewInMemoryExporter()}
	switch providerKind {
	case "registered":
		host.Register()
	case "own with the adapter's processor":
		otel.SetTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(host.SpanProcessor())))
	case "own":
		otel.SetTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSyncer(host.hostSpans)))
	case "own and unsampled":
		otel.SetTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSyncer(host.hostSpans), sdktrace.WithSampler(sdktrace.NeverSample())))
	default:
		t.Fatalf("unknown providerKind %q", providerKind)
	}
	t.Cleanup(func() { otel.SetTracerProvider(noop.NewTracerProvider()) })
	host.run = host.StartRun(t.Context(), adapter.RunInfo{})
	return host
}

// assertUsage checks that the spans of both providers add up to expected, as the metrics do.
func (h *tracedHost) assertUsage(expected event.Usage) {
	h.t.Helper()
	for name, expectedCount := range map[string]int64{
		"input_tokens": expected.Input, "output_tokens": expected.Output, "cache_read.input_tokens": expected.CacheRead, "reasoning.output_tokens": expected.Reasoning,
	} {
		var sum int64
		for _, span := range append(h.Spans(), h.hostSpans.GetSpans()...) {
			count, _ := adaptertest.GetAttribute(span, "gen_ai.usage."+name).(int64)
			sum += count
		}
		testutil.AssertEqual(h.t, name+" on spans", sum, expectedCount)
		testutil.AssertEqual(h.t, name+" in metrics", h.SumMetric("gen_ai.client.inference.usage."+name), float64(expectedCount))
	}
}

func newAnthropicClient(url string, options ...option.RequestOption) *anthropic.Client {
	return new(anthropic.NewClient(append([]option.RequestOption{
		option.WithoutEnvironmentDefaults(), option.WithBaseURL(url), option.WithAPIKey(mockmodel.Canary), option.WithHTTPClient(genaihttp.NewClient()),
	}, options...)...))
}

func TestAnthropicSDKSpanDoesNotRepeatUsage(t *testing.T) {
	for _, providerKind := range []string{"registered", "own with the adapter's processor", "own", "own and unsampled"} {
		for _, recorder := range []string{"transport", "host", "host over transport", "host with the run's context"} {
			for _, streamed := range bothModes {
				t.Run(fmt.Sprintf("provider=%s/recorder=%s/streamed=%v", providerKind, recorder, streamed), func(t *testing.T) {
					host := startTracedHost(t, providerKind)
					config := loopConfig{url: mockmodel.Start(t, mockmodel.Step{Status: 429}, mockmodel.Step{}), client: http.DefaultClient, streamed: streamed}
					if strings.HasSuffix(recorder, "transport") {
						config.client = genaihttp.NewClient()
					}
					ctx := host.run.Context(t.Context())
					var request adapter.Request
					if strings.HasPrefix(recorder, "host") {
						request = host.run.StartRequest(requestInfo)
					}
					if !strings.HasSuffix(recorder, "context") {
						ctx = request.Context(ctx)
					}
					testutil.RequireNoError(t, runAnthropicLoop(ctx, config))
					request.End(adapter.Response{Usage: mockmodel.Usage}, nil)
					host.run.End(nil)

					host.assertUsage(mockmodel.Usage)
					host.AssertAttribute("", "agent.cost.usd", "0.0016")
					host.AssertAttribute("invoke_agent", "agent.usage.input_tokens", "1000")
					if providerKind == "own" {
						host.AssertAttribute("", "gen_ai.usage.input_tokens")
						host.AssertAttribute("chat mock-model", "agent.usage.duplicate", "true")
					} else {
						host.AssertAttribute("chat mock-model", "gen_ai.usage.input_tokens", "1000")
					}
				})
			}
		}
	}
}

func TestAnthropicSDKSpanKeepsUsageThatNoRunRecords(t *testing.T) {
	host := startTracedHost(t, "registered")
	config := loopConfig{url: mockmodel.Start(t, mockmodel.Step{}), client: http.DefaultClient}
	testutil.RequireNoError(t, runAnthropicLoop(host.run.Context(t.Context()), config))
	host.run.End(nil)
	host.AssertAttribute("anthropic.messages.create", "gen_ai.usage.input_tokens", "1000")
}

func TestTokensMissingFromAnthropicSDKSpanCountOnce(t *testing.T) {
	twoResponses := mockmodel.Usage
	twoResponses.Add(mockmodel.Usage)
	for name, test := range map[string]struct {
		sendRequests func(ctx context.Context, host *tracedHost, url string) error
		expected     event.Usage
	}{
		"raw response": {func(ctx context.Context, _ *tracedHost, url string) error {
			_, err := newAnthropicClient(url).Messages.New(ctx, messageParams, option.WithResponseBodyInto(new([]byte)))
			return err
		}, mockmodel.Usage},
		"middleware that discards a response": {func(ctx context.Context, _ *tracedHost, url string) error {
			_, err := newAnthropicClient(url, option.WithMiddleware(sendTwice)).Messages.New(ctx, messageParams)
			return err
		}, twoResponses},
		"provider in an option": {func(ctx context.Context, host *tracedHost, url string) error {
			provider := sdktrace.NewTracerProvider(sdktrace.WithSyncer(host.hostSpans))
			_, err := newAnthropicClient(url, option.WithTracerProvider(provider)).Messages.New(ctx, messageParams)
			return err
		}, mockmodel.Usage},
		"compaction": {func(ctx context.Context, host *tracedHost, _ string) error {
			url := serveBody(host.t, "application/json",
				`{"usage":{"input_tokens":10,"output_tokens":5,"iterations":[{"type":"compaction","input_tokens":700,"output_tokens":30}]}}`)
			_, err := newAnthropicClient(url).Messages.New(ctx, messageParams)
			return err
		}, event.Usage{Input: 710, Output: 35}},
		"stream closed after the run's end": {func(ctx context.Context, host *tracedHost, url string) error {
			stream := newAnthropicClient(url).Messages.NewStreaming(ctx, messageParams)
			host.run.End(nil)
			for stream.Next() {
			}
			return stream.Close()
		}, mockmodel.Usage},
		"stream closed with events buffered": {func(ctx context.Context, host *tracedHost, _ string) error {
			url := serveBody(host.t, "text/event-stream", "event: message_start\n"+`data: {"type":"message_start","message":{"usage":{"input_tokens":10}}}`+
				"\n\nevent: message_delta\n"+`data: {"type":"message_delta","usage":{"output_tokens":5}}`+"\n\n")
			stream := newAnthropicClient(url).Messages.NewStreaming(ctx, messageParams)
			stream.Next()
			return stream.Close()
		}, event.Usage{Input: 10, Output: 5}},
		"concurrent requests with the run's context": {func(ctx context.Context, host *tracedHost, url string) error {
			first, second := host.run.StartRequest(requestInfo), host.run.StartRequest(requestInfo)
			for _, url := range []string{url, serveBody(host.t, "application/json", `{"usage":{"input_tokens":10}}`)} {
				if _, err := newAnthropicClient(url, option.WithHTTPClient(http.DefaultClient)).Messages.New(ctx, messageParams); err != nil {
					return err
				}
			}
			first.End(adapter.Response{Usage: mockmodel.Usage}, nil)
			second.End(adapter.Response{Usage: event.Usage{Input: 10}}, nil)
			return nil
		}, event.Usage{Input: 1010, CacheRead: 600, Output: 50, Reasoning: 20}},
	} {
		t.Run(name, func(t *testing.T) {
			host := startTracedHost(t, "own")
			testutil.RequireNoError(t, test.sendRequests(host.run.Context(t.Context()), host, mockmodel.Start(t, mockmodel.Step{}, mockmodel.Step{})))
			host.run.End(nil)
			host.assertUsage(test.expected)
		})
	}
}

func sendTwice(request *http.Request, next option.MiddlewareNext) (*http.Response, error) {
	response, err := next(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close() //nolint:errcheck // the body is only read
	if _, err = io.Copy(io.Discard, response.Body); err != nil {
		return nil, err
	}
	request = request.Clone(request.Context())
	if request.Body, err = request.GetBody(); err != nil {
		return nil, err
	}
	return next(request)
}

// serveBody returns the URL of a server that sends body in one write.
func serveBody(t *testing.T, contentType, body string) (url string) {
	server := httptest.NewServer(http.HandlerFunc(func(writer http.ResponseWriter, _ *http.Request) {
		writer.Header().Set("Content-Type", contentType)
		_, _ = io.WriteString(writer, body) // the client may have left
	}))
	t.Cleanup(server.Close)
	return server.URL
}
