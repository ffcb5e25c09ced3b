package genaihttp_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/iotest"

	"github.com/tidwall/gjson"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"pgregory.net/rapid"

	"github.com/agentotel/agentotel/adapter"
	"github.com/agentotel/agentotel/integrations/genaihttp"
	"github.com/agentotel/agentotel/integrations/internal/fixture"
	"github.com/agentotel/agentotel/integrations/internal/mockmodel"
	"github.com/agentotel/agentotel/internal/propertytest"
	"github.com/agentotel/agentotel/internal/testutil"
)

const (
	chatURL      = "https://model.invalid/v1/chat/completions"
	responsesURL = "https://model.invalid/v1/responses"
	anthropicURL = "https://model.invalid/v1/messages"
	geminiURL    = "https://model.invalid/v1beta/models/mock-model:streamGenerateContent"

	plainRequest    = `{"model":"mock-model"}`
	streamedRequest = `{"model":"mock-model","stream":true}`
)

var formatURLs = []string{chatURL, responsesURL, anthropicURL, geminiURL}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

// exchange is one request and its canned response. No test in this file opens a connection.
type exchange struct {
	url, requestBody string
	// status defaults to 200.
	status       int
	header       http.Header
	responseBody io.Reader
}

func (e exchange) send(t testing.TB, ctx context.Context) io.ReadCloser {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, e.url, strings.NewReader(e.requestBody))
	testutil.RequireNoError(t, err)
	response, err := genaihttp.NewTransport(roundTripFunc(func(sent *http.Request) (*http.Response, error) {
		sentBody, err := io.ReadAll(sent.Body)
		if string(sentBody) != e.requestBody || len(sent.Header) != 0 {
			t.Errorf("the request changed: header %v, %d of %d bytes", sent.Header, len(sentBody), len(e.requestBody))
		}
		return &http.Response{StatusCode: max(e.status, http.StatusOK), Header: e.header, Body: io.NopCloser(e.responseBody)}, err
	})).RoundTrip(request)
	testutil.RequireNoError(t, err)
	return response.Body
}

// recordRun sends the exchanges in one run, and reads each response to its end.
func recordRun(t testing.TB, exchanges ...exchange) *fixture.Fixture {
	telemetry := fixture.New(t)
	run := telemetry.StartRun(t.Context(), adapter.RunInfo{})
	for _, e := range exchanges {
		body := e.send(t, run.Context(t.Context()))
		_, _ = io.Copy(io.Discard, body) // some responses fail on purpose
		testutil.RequireNoError(t, body.Close())
	}
	run.End(nil)
	return telemetry
}

func getMockStream(url string, step mockmodel.Step) string {
	recorder := httptest.NewRecorder()
	mockmodel.Respond(recorder, httptest.NewRequest(http.MethodPost, url, strings.NewReader(streamedRequest)), 0, step)
	return recorder.Body.String()
}

const oneRequestTree = `
	invoke_agent
	  turn
	    chat mock-model`

// shuffleMembers returns value with the members of each object in a drawn order.
func shuffleMembers(t *rapid.T, value gjson.Result) string {
	if !value.IsObject() && !value.IsArray() {
		return value.Raw
	}
	var parts []string
	for key, element := range value.ForEach {
		if part := shuffleMembers(t, element); value.IsArray() {
			parts = append(parts, part)
		} else {
			parts = append(parts, key.Raw+":"+part)
		}
	}
	if value.IsArray() {
		return "[" + strings.Join(parts, ",") + "]"
	}
	return "{" + strings.Join(rapid.Permutation(parts).Draw(t, "members"), ",") + "}"
}

var eventDataPattern = regexp.MustCompile(`\{.*\}`)

func TestAnyChunkingFramingAndMemberOrderGiveSameSpansAndBytes(t *testing.T) {
	propertytest.Check(t, func(rapidT *rapid.T) {
		url := rapid.SampledFrom(formatURLs).Draw(rapidT, "url")
		stream := getMockStream(url, mockmodel.Step{Tools: []string{"lookup"}})
		if rapid.Bool().Draw(rapidT, "shuffled") {
			stream = eventDataPattern.ReplaceAllStringFunc(stream, func(data string) string { return shuffleMembers(rapidT, gjson.Parse(data)) })
		}
		for _, replacement := range [][2]string{
			{"data: ", "data:"}, {`,"model":`, ",\ndata: \"model\":"}, {`,"index":`, "\ndata: ,\"index\":"}, {`":`, `": `}, {`":`, `"  :`},
			{"\n\n", "\n: comment\nid: 1\n\n"}, {"\n", "\r\n"},
		} {
			if rapid.IntRange(0, 2).Draw(rapidT, replacement[1]) == 2 {
				stream = strings.ReplaceAll(stream, replacement[0], replacement[1])
			}
		}
		stream = rapid.SampledFrom([]string{stream, "\ufeff" + stream, strings.TrimSpace(stream)}).Draw(rapidT, "ends")
		chunkBytes := rapid.OneOf(rapid.IntRange(1, 300), rapid.IntRange(300, 3000)).Draw(rapidT, "chunkBytes")

		telemetry := fixture.New(t)
		run := telemetry.StartRun(t.Context(), adapter.RunInfo{})
		source := strings.NewReader(stream)
		body := exchange{url: url, requestBody: streamedRequest, responseBody: source}.send(t, run.Context(t.Context()))
		var received []byte
		for buffer, err := make([]byte, chunkBytes), error(nil); err == nil; {
			var byteCount int
			byteCount, err = body.Read(buffer)
			if received = append(received, buffer[:byteCount]...); len(received)+source.Len() != len(stream) {
				rapidT.Fatalf("the transport holds back %d bytes", len(stream)-source.Len()-len(received))
			}
		}
		run.DeclareTools("lookup")
		run.EndExpectedTool(map[bool]string{false: "call_0_0", true: "call_0"}[url == geminiURL], nil)
		run.End(nil)
		testutil.AssertEqual(t, "received bytes", string(received), stream)
		telemetry.AssertAttribute("", "gen_ai.response.id", "response_0")
		telemetry.AssertAttribute("", "gen_ai.response.model", mockmodel.Model)
		telemetry.AssertAttribute("", "gen_ai.response.finish_reasons", map[bool]string{false: `["tool_call"]`, true: `["stop"]`}[url == geminiURL])
		if telemetry.AssertTrace(1, oneRequestTree+"\n    execute_tool lookup estimated"); t.Failed() {
			rapidT.FailNow()
		}
	})
}

func TestResponseVariants(t *testing.T) {
	jsonHeader := http.Header{"Content-Type": {"application/json"}}
	for name, test := range map[string]struct {
		url, body string
		status    int
		header    http.Header
		expected  map[string]string
	}{
		"Anthropic cache writes and compaction": {url: anthropicURL, header: jsonHeader, body: `{"usage":{"input_tokens":10,"cache_creation_input_tokens":90,
			"output_tokens":5,"iterations":[{"type":"compaction","input_tokens":700,"output_tokens":30},{"type":"message","input_tokens":10}]}}`,
			expected: map[string]string{"gen_ai.usage.input_tokens": "800", "gen_ai.usage.cache_write.input_tokens": "90", "gen_ai.usage.output_tokens": "35"}},
		"Anthropic 1-hour cache on Vertex AI": {
			url: "https://europe-west1-aiplatform.googleapis.com/v1/projects/p/locations/l/publishers/anthropic/models/claude-opus-4-5@20251101:rawPredict", header: jsonHeader,
			body:     `{"usage":{"cache_creation_input_tokens":100000,"cache_creation":{"ephemeral_1h_input_tokens":100000}}}`,
			expected: map[string]string{"agent.cost.usd": "1", "gen_ai.provider.name": "gcp.vertex_ai"}},
		"reported cost": {url: "https://openrouter.ai/api/v1/chat/completions", header: jsonHeader, body: `{"usage":{"prompt_tokens":1,"cost":0.25}}`,
			expected: map[string]string{"agent.cost.usd": "0.25", "agent.cost.source": "reported", "gen_ai.provider.name": "openrouter"}},
		"reasoning outside completion_tokens": {url: chatURL, header: jsonHeader,
			body:     `{"usage":{"prompt_tokens":10,"completion_tokens":5,"total_tokens":45,"completion_tokens_details":{"reasoning_tokens":30}}}`,
			expected: map[string]string{"gen_ai.usage.output_tokens": "35"}},
		"stream without usage or terminal event": {url: chatURL, body: "data: {\"choices\":[{\"finish_reason\":\"stop\"}]}\n\n",
			expected: map[string]string{"agent.request.usage_missing": "true", "agent.run.outcome": "ok"}},
		"compressed body": {url: chatURL, header: http.Header{"Content-Encoding": {"br"}}, body: "\x1b\x00",
			expected: map[string]string{"agent.request.usage_missing": "true", "agent.run.outcome": "ok"}},
		"Gemini array": {url: geminiURL, header: jsonHeader,
			body:     `[{"usageMetadata":{"promptTokenCount":7}},{"usageMetadata":{"promptTokenCount":7,"toolUsePromptTokenCount":2,"candidatesTokenCount":3}}]`,
			expected: map[string]string{"gen_ai.usage.input_tokens": "9", "gen_ai.usage.output_tokens": "3"}},
		"Gemini stream that stops early": {url: geminiURL, body: `data: {"text":"a","usageMetadata":{"candidatesTokenCount":1}}` + "\n\n" +
			`data: {"text":"b","usageMetadata":{"candidatesTokenCount":2}}` + "\n\n",
			expected: map[string]string{"gen_ai.usage.output_tokens": "2", "error.type": "connection"}},
		"Gemini stream without usage in its last events": {url: geminiURL, body: `data: {"text":"a"}` + "\n\n" + `data: {"usageMetadata":{"candidatesTokenCount":2}}` + "\n\n" +
			`data: {"text":"b"}` + "\n\n" + `data: {"candidates":[{"finishReason":"STOP"}]}` + "\n\n",
			expected: map[string]string{"gen_ai.usage.output_tokens": "2", "agent.run.outcome": "ok"}},
		"keys of both OpenAI APIs": {url: chatURL, header: jsonHeader, body: `{"usage":{"input_tokens":0,"prompt_tokens":10,"completion_tokens":5,"output_tokens":0}}`,
			expected: map[string]string{"gen_ai.usage.input_tokens": "10", "gen_ai.usage.output_tokens": "5"}},
		"Gemini blocked prompt": {url: geminiURL, body: "data: {\"promptFeedback\":{\"blockReason\":\"SAFETY\"}}\n\n",
			expected: map[string]string{"gen_ai.response.finish_reasons": `["content_filter"]`}},
		"failed response": {url: responsesURL, body: `data: {"type":"response.failed","response":{"error":{"code":"rate_limit_exceeded"}}}` + "\n\n",
			expected: map[string]string{"error.type": "rate_limit"}},
		"error with status 200": {url: chatURL, header: jsonHeader, body: `{"error":{"code":502,"message":"upstream"}}`,
			expected: map[string]string{"error.type": "server_error"}},
		"quota used up": {url: chatURL, status: 429, body: `{"error":{"code":"insufficient_quota"}}`, expected: map[string]string{"error.type": "billing"}},
		"web page":      {url: chatURL, header: http.Header{"Content-Type": {"text/html"}}, body: `<html>`, expected: map[string]string{"error.type": "_OTHER"}},
	} {
		t.Run(name, func(t *testing.T) {
			telemetry := recordRun(t, exchange{test.url, streamedRequest, test.status, test.header, iotest.DataErrReader(strings.NewReader(test.body))})
			for key, expected := range test.expected {
				testutil.AssertEqual(t, key, append(telemetry.ListAttributeValues("", attribute.Key(key)), "absent")[0], expected)
			}
		})
	}
}

func TestOtherRequestsAreNotRecorded(t *testing.T) {
	recordRun(t,
		exchange{url: "https://model.invalid/v1/embeddings", requestBody: plainRequest, responseBody: http.NoBody},
		exchange{url: anthropicURL + "/count_tokens", requestBody: plainRequest, responseBody: http.NoBody},
		exchange{url: "https://survey.invalid/responses", requestBody: `{"rating":5}`, responseBody: http.NoBody},
	).AssertTrace(0, "invoke_agent")

	body := exchange{url: chatURL, requestBody: plainRequest, responseBody: strings.NewReader("outside a run")}.send(t, t.Context())
	testutil.RequireNoError(t, iotest.TestReader(body, []byte("outside a run")))
}

func TestEarlyCloseCancelsRequestAndKeepsUsage(t *testing.T) {
	telemetry := fixture.New(t)
	run := telemetry.StartRun(t.Context(), adapter.RunInfo{})
	stream := getMockStream(anthropicURL, mockmodel.Step{})
	body := exchange{url: anthropicURL, requestBody: streamedRequest, responseBody: strings.NewReader(stream)}.send(t, run.Context(t.Context()))
	_, err := io.CopyN(io.Discard, body, int64(strings.Index(stream, "content_block_delta")))
	testutil.RequireNoError(t, errors.Join(err, body.Close(), body.Close()))
	run.End(nil)
	telemetry.AssertAttribute("chat mock-model", "agent.outcome", "cancelled")
	telemetry.AssertAttribute("", "gen_ai.usage.input_tokens", "1000")
}

func TestCancelledRequestWithUnclosedBodyIsCancelled(t *testing.T) {
	telemetry := fixture.New(t)
	run := telemetry.StartRun(t.Context(), adapter.RunInfo{})
	ctx, cancel := context.WithCancel(run.Context(t.Context()))
	exchange{url: anthropicURL, requestBody: streamedRequest, responseBody: http.NoBody}.send(t, ctx)
	cancel()
	run.End(ctx.Err())
	telemetry.AssertAttribute("chat mock-model", "agent.outcome", "cancelled")
}

func TestCloseDuringReadEndsRequestOnce(t *testing.T) {
	for _, url := range formatURLs {
		telemetry := fixture.New(t)
		run := telemetry.StartRun(t.Context(), adapter.RunInfo{})
		source := iotest.HalfReader(strings.NewReader(getMockStream(url, mockmodel.Step{ChunkCount: 200})))
		body := exchange{url: url, requestBody: streamedRequest, responseBody: source}.send(t, run.Context(t.Context()))
		var reader sync.WaitGroup
		reader.Go(func() { _, _ = io.Copy(io.Discard, body) }) // the source does not fail
		testutil.RequireNoError(t, body.Close())
		reader.Wait()
		run.End(nil)
		telemetry.AssertAttribute("invoke_agent", "agent.run.requests", "1")
	}
}

func TestRequestWithoutGetBodyUsesProviderField(t *testing.T) {
	telemetry := fixture.New(t)
	run := telemetry.StartRun(t.Context(), adapter.RunInfo{})
	transport := genaihttp.NewTransport(roundTripFunc(func(*http.Request) (*http.Response, error) { return nil, io.ErrUnexpectedEOF }))
	transport.Provider = "ollama"
	request, err := http.NewRequestWithContext(run.Context(t.Context()), http.MethodPost, chatURL, iotest.ErrReader(errors.New("must not be read")))
	testutil.RequireNoError(t, err)
	if _, err = transport.RoundTrip(request); err != io.ErrUnexpectedEOF { //nolint:errorlint,bodyclose // the error must be the same value
		t.Errorf("the error changed to %v", err)
	}
	run.End(err)
	telemetry.AssertAttribute("chat", "gen_ai.provider.name", "ollama")
	telemetry.AssertAttribute("chat", "error.type", "connection")
}

func TestGeminiResultsMatchCallsByIDOrName(t *testing.T) {
	const calls = `{"role":"model","parts":[{"functionCall":{"id":"a","name":"lookup"}},{"functionCall":{"id":"b","name":"search"}},{"functionCall":{"id":"c","name":"search"}}]}`
	const results = `{"role":"user","parts":[{"functionResponse":{"id":"c","name":"search"}},{"function_response":{"name":"search"}},
		{"functionResponse":{"name":"lookup","response":{"error":"failed"}}}]}`
	const url = "https://model.invalid/v1beta/models/mock-model:generateContent"
	recordRun(t,
		exchange{url: url, requestBody: `{"tools":[{"functionDeclarations":[{"name":"lookup"},{"name":"search"}]}]}`,
			responseBody: strings.NewReader(`{"candidates":[{"content":` + calls + `}]}`)},
		exchange{url: url, requestBody: `{"contents":[{"role":"user"},` + calls + `,` + results + `]}`, responseBody: strings.NewReader(`{}`)},
	).AssertTrace(0, oneRequestTree+`
		    execute_tool lookup error=tool_error estimated
		    execute_tool search estimated
		    execute_tool search estimated
		  turn
		    chat mock-model`)
}

// repeatReader yields its text without end.
type repeatReader string

func (r repeatReader) Read(buffer []byte) (byteCount int, _ error) {
	for byteCount+len(r) <= len(buffer) {
		byteCount += copy(buffer[byteCount:], r)
	}
	return byteCount, nil
}

func TestLargeResponsesUseBoundedMemory(t *testing.T) {
	const responseBytes, maxAllocatedBytes = 128 << 20, 32 << 20
	for name, test := range map[string]struct{ requestBody, head, filler, tail, key, expected string }{
		"string in a body":   {plainRequest, `{"image":"`, `base64\"`, `","usage":{"input_tokens":7}}`, "gen_ai.usage.input_tokens", "7"},
		"string in an event": {streamedRequest, `data: {"type":"response.completed","response":{"image":"`, `base64\\`, "\",\"usage\":{\"input_tokens\":7}}}\n\n", "gen_ai.usage.input_tokens", "7"},
		"array in a body":    {plainRequest, `{"logprobs":[`, `1234567,`, `0],"usage":{"input_tokens":7}}`, "agent.request.usage_missing", "true"},
		"endless comment":    {streamedRequest, `:`, `comment `, "\ndata: [DONE]\n\n", "agent.request.usage_missing", "true"},
	} {
		t.Run(name, func(t *testing.T) {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			body := io.MultiReader(strings.NewReader(test.head), io.LimitReader(repeatReader(test.filler), responseBytes), strings.NewReader(test.tail))
			telemetry := recordRun(t, exchange{url: responsesURL, requestBody: test.requestBody, responseBody: body})
			runtime.ReadMemStats(&after)
			telemetry.AssertAttribute("", attribute.Key(test.key), test.expected)
			if allocatedBytes := after.TotalAlloc - before.TotalAlloc; allocatedBytes > maxAllocatedBytes {
				t.Errorf("allocated %d bytes, expected at most %d", allocatedBytes, maxAllocatedBytes)
			}
		})
	}
}

func TestLargeRequestKeepsModelAndResults(t *testing.T) {
	requestBody := fmt.Sprintf(`{"messages":[{"content":%q,"role":"tool","tool_call_id":"call_0_0"}],"model":"mock-model","stream":true}`, bytes.Repeat([]byte(`"\`), 3<<20))
	recordRun(t,
		exchange{url: chatURL, requestBody: streamedRequest, responseBody: strings.NewReader(getMockStream(chatURL, mockmodel.Step{Tools: []string{"bash"}}))},
		exchange{url: chatURL, requestBody: requestBody, responseBody: strings.NewReader(getMockStream(chatURL, mockmodel.Step{}))},
	).AssertTrace(2, oneRequestTree+`
		    execute_tool bash estimated
		  turn
		    chat mock-model`)
}

func FuzzExchange(f *testing.F) {
	for i, url := range formatURLs {
		f.Add(uint8(i), streamedRequest, getMockStream(url, mockmodel.Step{Tools: []string{"lookup"}}))
		f.Add(uint8(i), `{"model":"m","tools":[{}],"input":[{}],"messages":[{"content":[{}]}],"contents":[{"parts":[{}]}]}`, `{"usage":{"iterations":[{}]}}`)
	}
	telemetry, err := adapter.New(adapter.Config{SpanExporter: tracetest.NewNoopExporter(), Getenv: func(string) string { return "" }})
	testutil.RequireNoError(f, err)
	f.Cleanup(func() { telemetry.Shutdown(context.Background()) })
	f.Fuzz(func(t *testing.T, format uint8, requestBody, responseBody string) {
		run := telemetry.StartRun(t.Context(), adapter.RunInfo{})
		defer run.End(nil)
		sent := exchange{url: formatURLs[int(format)%len(formatURLs)], requestBody: requestBody, responseBody: strings.NewReader(responseBody)}
		received, err := io.ReadAll(sent.send(t, run.Context(t.Context())))
		testutil.RequireNoError(t, err)
		testutil.AssertEqual(t, "received bytes", string(received), responseBody)
	})
}
