package genaihttp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"sync"

	"github.com/agentotel/agentotel/adapter"
	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/integrations/internal/binding"
	"github.com/agentotel/agentotel/internal/jsonscan"
)

// terminalData is the data of the last event in a Chat Completions stream.
const terminalData = "[DONE]"

var errInvalidResponse = errors.New("the response body is not JSON")

type bodyKind int

const (
	documentBody bodyKind = iota
	eventStreamBody
	// compressedBody is not read. net/http leaves a body compressed if the caller asked for an encoding itself.
	compressedBody
)

// responseRecorder ends a request as soon as its response is complete or has failed. That is
// before the caller gets the last bytes, so the request ends before the caller can end the run.
type responseRecorder struct {
	bodyKind bodyKind
	format   *wireFormat
	ctx      context.Context
	request  adapter.Request
	status   int

	// mu guards the fields below, since Close may be concurrent with Read.
	mu       sync.Mutex
	recorded bool
	summary  responseSummary
	// unparsed holds a documentBody, or a deferred event until a later one has the usage.
	unparsed jsonBuffer
	// scanner is a field because a variable would be allocated for each event.
	scanner jsonscan.Scanner
}

func (r *responseRecorder) hasSuccessStatus() bool { return r.status/100 == 2 }

func (r *responseRecorder) appendToDocument(chunk []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.recorded {
		_, _ = r.unparsed.Write(chunk)
	}
}

func (r *responseRecorder) readEvent(data []byte, action eventAction) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.recorded:
		return
	case string(data) == terminalData:
		r.summary.ended = true
	case action == deferEvent:
		r.unparsed.reset()
		_, _ = r.unparsed.Write(data)
	case len(r.unparsed.data) == 0:
		r.parseEvent(data)
	default:
		previousUsage := r.summary.Usage
		if r.parseEvent(data); r.summary.Usage != previousUsage {
			r.unparsed.reset()
		}
	}
	if r.summary.ended {
		r.recordRequest(r.finishBody(nil))
	}
}

func (r *responseRecorder) parseEvent(data []byte) {
	r.scanner = newScanner(data)
	r.format.readEvent(&r.summary, &r.scanner)
}

// endBody takes the error of a Read, or [context.Canceled] for Close.
func (r *responseRecorder) endBody(readErr error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.recorded {
		r.recordRequest(r.finishBody(readErr))
	}
}

// finishBody reads what is buffered, and returns the request's error.
func (r *responseRecorder) finishBody(readErr error) error {
	atEOF := errors.Is(readErr, io.EOF)
	switch {
	case !r.hasSuccessStatus():
		// SDKs close a retryable response unread, which leaves only the status.
		return adapter.NewResponseError(r.status, string(r.unparsed.data))
	case r.bodyKind == eventStreamBody:
		if len(r.unparsed.data) > 0 {
			r.parseEvent(r.unparsed.data)
		}
		// Gemini and some compatible servers send no terminal event.
		if r.summary.ended || r.summary.FinishReason != "" && (atEOF || r.summary.Usage.Output > 0) {
			return r.summary.err
		}
		if atEOF {
			return event.FailureConnection
		}
	case r.bodyKind == compressedBody && (atEOF || errors.Is(readErr, context.Canceled) && r.ctx.Err() == nil), r.unparsed.overflowed && atEOF:
		return nil
	case json.Valid(r.unparsed.data):
		r.parseDocument()
		return r.summary.err
	case atEOF:
		return errInvalidResponse
	}
	return cmp.Or(r.ctx.Err(), readErr)
}

func (r *responseRecorder) parseDocument() {
	if r.scanner = newScanner(r.unparsed.data); r.scanner.PeekByte() != '[' {
		r.format.readBody(&r.summary, &r.scanner)
		return
	}
	// Without alt=sse, Gemini streams an array of responses.
	for range r.scanner.IterateElements {
		r.format.readBody(&r.summary, &r.scanner)
	}
}

func (r *responseRecorder) recordRequest(err error) {
	r.summary.Usage.Add(r.summary.compactionUsage)
	binding.EndRequest(r.ctx, r.request, r.summary.Response, r.summary.toolCalls, err)
	r.recorded, r.unparsed, r.scanner = true, jsonBuffer{}, jsonscan.Scanner{}
}
