package genaihttp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/agentotel/agentotel/adapter"
)

// observedBody shows a recorder what the caller reads. It never reads ahead.
type observedBody struct {
	body io.ReadCloser
	// Only Read uses the next three fields, so that an event which is skipped takes no lock.
	hasEvent bool
	// skippedPrefix is the format's contentEventPrefix, after the first event.
	skippedPrefix string
	events        eventSplitter
	recorder      responseRecorder
}

func newObservedBody(ctx context.Context, request adapter.Request, sent *requestSummary, response *http.Response) *observedBody {
	observed := &observedBody{body: cmp.Or[io.ReadCloser](response.Body, http.NoBody)}
	recorder := &observed.recorder
	recorder.ctx, recorder.request, recorder.format, recorder.status = ctx, request, sent.format, response.StatusCode

	// Some servers send a stream without its content type, and some answer a request for a stream with one JSON document.
	contentType := strings.ToLower(getHeader(response.Header, "Content-Type"))
	isUntyped := contentType == "" || strings.HasPrefix(contentType, "text/plain")
	if encoding := getHeader(response.Header, "Content-Encoding"); encoding != "" && encoding != "identity" {
		recorder.bodyKind = compressedBody
	} else if recorder.hasSuccessStatus() && (strings.HasPrefix(contentType, "text/event-stream") || sent.streamed && isUntyped) {
		recorder.bodyKind = eventStreamBody
	}
	return observed
}

// getHeader is [http.Header.Get] for a key in canonical form, which it does not validate.
func getHeader(header http.Header, key string) string {
	if values := header[key]; len(values) > 0 {
		return values[0]
	}
	return ""
}

func (b *observedBody) Read(buffer []byte) (int, error) {
	byteCount, err := b.body.Read(buffer)
	switch chunk := buffer[:byteCount]; b.recorder.bodyKind {
	case eventStreamBody:
		for len(chunk) > 0 {
			if b.skippedPrefix != "" {
				if chunk = b.events.skipEvents(chunk, b.skippedPrefix); len(chunk) == 0 {
					break
				}
			}
			var data []byte
			if data, chunk = b.events.cutEvent(chunk); len(data) > 0 {
				b.observeEvent(data)
			}
		}
	case documentBody:
		b.recorder.appendToDocument(chunk)
	case compressedBody:
	}
	if err != nil {
		// The last event of a stream may have no empty line after it.
		if data := b.events.takeData(); errors.Is(err, io.EOF) && len(data) > 0 && json.Valid(data) {
			b.observeEvent(data)
		}
		b.recorder.endBody(err)
	}
	return byteCount, err
}

func (b *observedBody) observeEvent(data []byte) {
	action := parseEvent
	if !b.hasEvent { // the first event has the id and the model
		b.hasEvent, b.skippedPrefix = true, b.recorder.format.contentEventPrefix
		b.recorder.request.FirstChunk()
	} else if classifyEvent := b.recorder.format.classifyEvent; classifyEvent != nil && string(data) != terminalData {
		action = classifyEvent(data)
	}
	if action != skipEvent {
		b.recorder.readEvent(data, action)
	}
}

func (b *observedBody) Close() error {
	b.recorder.endBody(context.Canceled)
	return b.body.Close()
}
