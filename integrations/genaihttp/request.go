package genaihttp

import (
	"cmp"
	"io"
	"net/http"
	"path"
	"strings"

	"github.com/agentotel/agentotel/internal/jsonscan"
)

// requestSummary is what is read of a request before it is sent. Its strings share memory with a copy of the body.
type requestSummary struct {
	format      *wireFormat
	model       string
	streamed    bool
	toolNames   []string
	toolResults []toolResult
}

type toolResult struct {
	callID string
	// failed is false unless the format can mark a result as failed, and does.
	failed bool
}

func summarizeRequest(httpRequest *http.Request) (_ requestSummary, isModelRequest bool) {
	if httpRequest.Method != http.MethodPost || httpRequest.URL == nil {
		return requestSummary{}, false
	}
	summary := summarizePath(httpRequest.URL.Path)
	if summary.format == nil {
		return summary, false
	}
	body, complete := readRequestBody(httpRequest)
	document, hasConversation := newScanner(body), false
	for key := range document.IterateMembers {
		switch key {
		case "model":
			summary.model = cmp.Or(summary.model, readName(&document))
		case "stream":
			summary.streamed = document.ReadBool()
		case "tools":
			for range document.IterateElements {
				summary.toolNames = summary.format.appendToolNames(summary.toolNames, &document)
			}
		case summary.format.conversationKey:
			hasConversation = true
			if complete {
				summary.toolResults = summary.format.listToolResults(&document)
			}
		}
	}
	// Another service's API can have a path such as /responses.
	return summary, !complete || hasConversation || summary.model != ""
}

// listResultsAfterAssistant returns what appendResults gives for the member resultKey of each message after the last with the role "assistant".
func listResultsAfterAssistant(
	conversation *jsonscan.Scanner, resultKey string, appendResults func([]toolResult, *jsonscan.Scanner) []toolResult,
) (results []toolResult) {
	for range conversation.IterateElements {
		isAssistant := false
		for key := range conversation.IterateMembers {
			switch key {
			case "role":
				isAssistant = conversation.ReadString() == "assistant"
			case resultKey:
				results = appendResults(results, conversation)
			}
		}
		if isAssistant {
			results = results[:0]
		}
	}
	return results
}

// summarizePath returns a summary without a format if urlPath is not that of a model request.
func summarizePath(urlPath string) requestSummary {
	switch {
	case strings.HasSuffix(urlPath, "/chat/completions"):
		return requestSummary{format: &chatCompletionsFormat}
	case strings.HasSuffix(urlPath, "/responses"):
		return requestSummary{format: &responsesFormat}
	case strings.HasSuffix(urlPath, "/v1/messages"):
		return requestSummary{format: &anthropicFormat}
	}
	// Google's paths end with MODEL:METHOD.
	model, method, _ := strings.Cut(path.Base(urlPath), ":")
	summary := requestSummary{model: model, streamed: strings.HasPrefix(method, "stream")}
	switch method {
	case "generateContent", "streamGenerateContent":
		summary.format = &geminiFormat
	case "rawPredict", "streamRawPredict":
		if strings.Contains(urlPath, "/publishers/anthropic/") && model != "count-tokens" {
			summary.format = &anthropicFormat
		}
	}
	return summary
}

// readRequestBody reads a second copy of the body. Without GetBody it reads nothing, since that would hold the body back.
func readRequestBody(httpRequest *http.Request) (_ []byte, complete bool) {
	if httpRequest.GetBody == nil || getHeader(httpRequest.Header, "Content-Encoding") != "" {
		return nil, false
	}
	body, err := httpRequest.GetBody()
	if err != nil {
		return nil, false
	}
	defer body.Close() //nolint:errcheck // the copy is only read
	if size := httpRequest.ContentLength; size > 0 && size <= maxVerbatimBytes {
		data := make([]byte, size)
		byteCount, err := io.ReadFull(body, data)
		return data[:byteCount], err == nil
	}
	var buffer jsonBuffer
	_, err = io.Copy(&buffer, body)
	return buffer.data, err == nil && !buffer.overflowed
}
