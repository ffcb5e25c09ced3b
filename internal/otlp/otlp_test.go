package otlp_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/sdk/instrumentation"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	coltrace "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"
	"pgregory.net/rapid"

	"github.com/agentotel/agentotel/buffer"
	"github.com/agentotel/agentotel/internal/otlp"
	"github.com/agentotel/agentotel/internal/otlptest"
	"github.com/agentotel/agentotel/internal/receiver"
	"github.com/agentotel/agentotel/internal/semconv"
)

// These tests take the stock exporters as the authority on the encoding.

var (
	ctx        = context.Background()
	host       = resource.NewSchemaless(attribute.String("service.name", "host"))
	everyValue = []attribute.KeyValue{
		attribute.String("s", "完"), attribute.String("none", ""), attribute.String("long", strings.Repeat("x", 20000)),
		attribute.Bool("b", false), attribute.Int("i", -1), attribute.Float64("f", 0.5),
		attribute.StringSlice("ss", []string{"a", ""}), attribute.BoolSlice("bs", []bool{true}),
		attribute.IntSlice("is", []int{1, 1 << 30}), attribute.Float64Slice("fs", nil),
		{Key: "bytes", Value: attribute.ByteSliceValue([]byte{0xff})},
		{Key: "nested", Value: attribute.MapValue(attribute.KeyValue{Key: "k", Value: attribute.SliceValue(attribute.IntValue(1))})},
	}
)

func requireValue[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestHostSpansAreEncodedAsTheStockExporterDoes(t *testing.T) {
	stock, recorder := otlptest.Start(t, otlptest.Config{}), tracetest.NewSpanRecorder()
	limits := sdktrace.NewSpanLimits()
	limits.EventCountLimit, limits.AttributePerEventCountLimit = 1, 2
	provider := sdktrace.NewTracerProvider(sdktrace.WithResource(host), sdktrace.WithSpanProcessor(recorder), sdktrace.WithRawSpanLimits(limits),
		sdktrace.WithSyncer(requireValue(otlptracegrpc.New(ctx, otlptracegrpc.WithEndpointURL("http://"+stock.Addr)))))
	tracer := provider.Tracer("scope", trace.WithInstrumentationVersion("1"), trace.WithSchemaURL("url"), trace.WithInstrumentationAttributes(everyValue[0]))
	remote := trace.NewSpanContext(trace.SpanContextConfig{
		TraceID: trace.TraceID{1}, SpanID: trace.SpanID{2}, TraceFlags: trace.FlagsSampled, Remote: true, TraceState: requireValue(trace.ParseTraceState("a=b")),
	})
	for _, code := range []codes.Code{codes.Ok, codes.Error} {
		_, span := tracer.Start(trace.ContextWithSpanContext(ctx, remote), "name", trace.WithSpanKind(trace.SpanKindConsumer),
			trace.WithAttributes(everyValue...), trace.WithLinks(trace.Link{SpanContext: remote, Attributes: everyValue[:1]}))
		span.AddEvent("dropped")
		span.AddEvent("kept", trace.WithAttributes(everyValue...))
		span.SetStatus(code, "why")
		span.End()
	}
	if err := provider.Shutdown(ctx); err != nil {
		t.Fatal(err)
	}

	var encoded receiver.Store
	for _, span := range recorder.Ended() {
		if err := encoded.Add("traces", otlp.EncodeRequest(otlp.EncodeResource(span.Resource()), otlp.EncodeHostSpan(nil, span))); err != nil {
			t.Fatal(err)
		}
	}
	// The stock exporter leaves the trace flags out of a link.
	if diff := cmp.Diff(stock.Traces(), encoded.Traces(), protocmp.Transform(), protocmp.IgnoreFields(&tracepb.Span_Link{}, "flags")); diff != "" || len(encoded.Spans()) != 2 {
		t.Error(diff)
	}
}

func TestMetricsAreEncodedAsTheStockExporterDoes(t *testing.T) {
	reader := sdkmetric.NewManualReader(sdkmetric.WithTemporalitySelector(sdkmetric.DeltaTemporalitySelector))
	meter := sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader), sdkmetric.WithResource(host)).Meter("scope")
	sampled := trace.ContextWithSpanContext(ctx, trace.NewSpanContext(trace.SpanContextConfig{
		TraceID: trace.TraceID{1}, SpanID: trace.SpanID{2}, TraceFlags: trace.FlagsSampled,
	}))
	labels := metric.WithAttributes(everyValue[:6]...)
	requireValue(meter.Int64Counter("a", metric.WithUnit("u"), metric.WithDescription("d"))).Add(sampled, 3, labels)
	requireValue(meter.Float64Counter("b")).Add(sampled, 0.5)
	requireValue(meter.Int64UpDownCounter("c")).Add(ctx, -3)
	requireValue(meter.Int64Gauge("d")).Record(ctx, 0, labels)
	requireValue(meter.Float64Gauge("e")).Record(sampled, -0.5)
	requireValue(meter.Int64Histogram("f")).Record(sampled, 7, labels)
	requireValue(meter.Float64Histogram("g")).Record(sampled, time.Hour.Seconds())
	var collected metricdata.ResourceMetrics
	stock := otlptest.Start(t, otlptest.Config{})
	exporter := requireValue(otlpmetricgrpc.New(ctx, otlpmetricgrpc.WithEndpointURL("http://"+stock.Addr)))
	if err := errors.Join(reader.Collect(ctx, &collected), exporter.Export(ctx, &collected), exporter.Shutdown(ctx)); err != nil {
		t.Fatal(err)
	}

	var records []byte
	for _, m := range collected.ScopeMetrics[0].Metrics {
		records = append(records, otlp.EncodeMetric(nil, collected.ScopeMetrics[0].Scope, m)...)
	}
	var encoded receiver.Store
	if err := encoded.Add("metrics", otlp.EncodeRequest(otlp.EncodeResource(host), records)); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(stock.Metrics(), encoded.Metrics(), protocmp.Transform()); diff != "" || len(encoded.Metrics()) != 7 {
		t.Error(diff)
	}
}

func TestOnlyAPiTelemetryStatusIsCapturedText(t *testing.T) {
	for scope, expected := range map[string]string{semconv.TelemetryScope: "why ", "host": "why why"} {
		stub := tracetest.SpanStub{Status: sdktrace.Status{Code: codes.Error, Description: "why"}, InstrumentationScope: instrumentation.Scope{Name: scope}}
		record := otlp.EncodeHostSpan(nil, stub.Snapshot())
		var actual receiver.Store
		if err := actual.Add("traces", otlp.EncodeRequest(nil, record.AppendPlain(slices.Clone(record)))); err != nil {
			t.Fatal(err)
		}
		withText, plain := actual.Spans()[0].Status, actual.Spans()[1].Status
		if withText.Message+" "+plain.Message != expected || plain.Code != tracepb.Status_STATUS_CODE_ERROR {
			t.Errorf("%s: %v, and without captured text %v", scope, withText, plain)
		}
	}
}

func FuzzPartialSuccess(f *testing.F) {
	f.Add([]byte{0x0a, 0x06, 0x08, 0x03, 0x12, 0x02, 'n', 'o'})
	f.Fuzz(func(t *testing.T, response []byte) {
		rejected, reason := otlp.DecodePartialSuccess(response)
		var expected coltrace.ExportTraceServiceResponse
		if proto.Unmarshal(response, &expected) == nil &&
			(rejected != expected.GetPartialSuccess().GetRejectedSpans() || reason != expected.GetPartialSuccess().GetErrorMessage()) {
			t.Errorf("got %d, %q; expected %v", rejected, reason, &expected)
		}
	})
}

func TestIdentifyReadsIDsAndIncompleteOutcome(t *testing.T) {
	for outcome, isIncomplete := range map[string]bool{"ok": false, "incomplete": true} {
		span := otlp.BeginSpan(nil, trace.SpanID{2}, trace.SpanID{3}, 1, 2).AppendTrace(trace.TraceID{1}, trace.TraceState{}).
			AppendString(semconv.Outcome, outcome).AppendString("other", "incomplete")
		expected := buffer.DeliveredSpan{TraceID: [16]byte{1}, SpanID: [8]byte{2}, Incomplete: isIncomplete}
		if actual := span.FinishRecord(len(span)).Identify(); actual != expected {
			t.Errorf("%s: got %v, expected %v", outcome, actual, expected)
		}
	}
}

func TestTypedAppendsMatchAppendAttribute(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		// The lengths lie on both sides of 128, from which a length takes two bytes.
		key, text := strings.Repeat("k", rapid.IntRange(1, 130).Draw(t, "keyLength")), strings.Repeat("v", rapid.IntRange(1, 130).Draw(t, "textLength"))
		integer, float := rapid.Int64().Draw(t, "integer"), rapid.Float64().Draw(t, "float")
		actual := otlp.Span{}.AppendString(key, text).AppendOneString(key, text).AppendInt(key, integer).AppendFloat(key, float).AppendTrue(key)
		expected := otlp.Span{}.AppendAttributes([]attribute.KeyValue{
			attribute.String(key, text), attribute.StringSlice(key, []string{text}), attribute.Int64(key, integer), attribute.Float64(key, float), attribute.Bool(key, true),
		})
		if !slices.Equal(actual, expected) {
			t.Fatalf("actual %x, expected %x", actual, expected)
		}
	})
}
