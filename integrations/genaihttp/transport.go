// Package genaihttp records model requests by reading them on the wire, so it works with any SDK that takes an [http.Client].
//
// It reads OpenAI Chat Completions and Responses, Anthropic Messages and Gemini, streamed or not. A request is recorded in the
// run that its context carries, with one span for each attempt. A tool call that the host does not report gets an estimated
// span, from the response that asks for it to the request that carries its result.
package genaihttp

import (
	"cmp"
	"net/http"

	"github.com/agentotel/agentotel/adapter"
	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/integrations/internal/binding"
)

// Transport is an [http.RoundTripper] that records model requests. It passes every byte on unchanged and starts no goroutine.
type Transport struct {
	// Provider is the value of gen_ai.provider.name, and selects the prices.
	// The default is derived from the request's host, or else from its format.
	Provider string

	base http.RoundTripper
}

// NewTransport returns a transport that sends requests through base, or through [http.DefaultTransport] if base is nil.
func NewTransport(base http.RoundTripper) *Transport { return &Transport{base: base} }

// NewClient returns a client with NewTransport(nil).
func NewClient() *http.Client { return &http.Client{Transport: NewTransport(nil)} }

// RoundTrip sends httpRequest. It records nothing if the context has no run, or a request that the host or another integration is recording.
func (t *Transport) RoundTrip(httpRequest *http.Request) (*http.Response, error) {
	ctx := httpRequest.Context()
	run := binding.FindRunForRequest(ctx)
	if run == nil {
		return t.getBase().RoundTrip(httpRequest)
	}
	summary, isModelRequest := summarizeRequest(httpRequest)
	if !isModelRequest {
		return t.getBase().RoundTrip(httpRequest)
	}

	run.DeclareTools(summary.toolNames...)
	for _, result := range summary.toolResults {
		var toolErr error
		if result.failed {
			toolErr = event.FailureTool
		}
		run.EndExpectedTool(result.callID, toolErr)
	}
	request := binding.StartRequest(ctx, adapter.RequestInfo{
		Provider: cmp.Or(t.Provider, findProvider(httpRequest.URL.Hostname()), summary.format.defaultProvider),
		Model:    summary.model,
		Streamed: summary.streamed,
	})
	httpResponse, err := t.getBase().RoundTrip(httpRequest.WithContext(request.Context(ctx)))
	if err != nil {
		binding.EndRequest(ctx, request, adapter.Response{}, nil, err)
		return httpResponse, err
	}
	httpResponse.Body = newObservedBody(ctx, request, &summary, httpResponse)
	return httpResponse, nil
}

// CloseIdleConnections forwards [http.Client.CloseIdleConnections] to the base transport.
func (t *Transport) CloseIdleConnections() {
	(&http.Client{Transport: t.getBase()}).CloseIdleConnections()
}

func (t *Transport) getBase() http.RoundTripper {
	if t.base == nil {
		return http.DefaultTransport
	}
	return t.base
}
