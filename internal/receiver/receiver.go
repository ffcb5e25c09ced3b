// Package receiver keeps OTLP in memory: for the demo, which also serves it on loopback, and for tests.
package receiver

import (
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"

	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"
)

// Store keeps what has been received. It is safe for concurrent use.
type Store struct {
	mu      sync.Mutex
	traces  tracepb.TracesData
	metrics metricspb.MetricsData
}

// Add decodes an export request of "traces" or "metrics" and keeps it.
func (s *Store) Add(signal string, request []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	// An export request has the same fields as these two, which spares the generated services.
	if signal == "traces" {
		return proto.UnmarshalOptions{Merge: true}.Unmarshal(request, &s.traces)
	}
	return proto.UnmarshalOptions{Merge: true}.Unmarshal(request, &s.metrics)
}

// Traces returns the spans under their resources and scopes, in order of arrival.
func (s *Store) Traces() []*tracepb.ResourceSpans {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.traces.GetResourceSpans())
}

// Spans returns the spans in order of arrival.
func (s *Store) Spans() (spans []*tracepb.Span) {
	for _, resource := range s.Traces() {
		for _, scope := range resource.GetScopeSpans() {
			spans = append(spans, scope.GetSpans()...)
		}
	}
	return spans
}

// Metrics returns the metrics of every collection, in order of arrival.
func (s *Store) Metrics() (metrics []*metricspb.Metric) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, resource := range s.metrics.GetResourceMetrics() {
		for _, scope := range resource.GetScopeMetrics() {
			metrics = append(metrics, scope.GetMetrics()...)
		}
	}
	return metrics
}

// Receiver takes OTLP over HTTP into a Store.
type Receiver struct {
	Store
	// URL is the endpoint to send to.
	URL    string
	server *http.Server
}

// Start listens on a free port of 127.0.0.1.
func Start() (*Receiver, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	r := &Receiver{URL: "http://" + listener.Addr().String()}
	r.server = &http.Server{Handler: http.HandlerFunc(r.serve)}
	go func() { _ = r.server.Serve(listener) }() // always ends with an error
	return r, nil
}

// Close stops the receiver.
func (r *Receiver) Close() error { return r.server.Close() }

func (r *Receiver) serve(w http.ResponseWriter, request *http.Request) {
	body, err := io.ReadAll(request.Body)
	if err == nil {
		err = r.Add(strings.TrimPrefix(request.URL.Path, "/v1/"), body)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
	}
}
