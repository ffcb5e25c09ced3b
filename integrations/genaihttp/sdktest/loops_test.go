package sdktest

import (
	"context"
	"net/http"

	"github.com/anthropics/anthropic-sdk-go/v2"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/responses"
	"google.golang.org/genai"

	"github.com/agentotel/agentotel/integrations/internal/mockmodel"
)

// loopConfig configures an agent loop that has no telemetry code. The loop declares declaredTools.
type loopConfig struct {
	url      string
	client   *http.Client
	streamed bool
	// runTool may be nil, for tools that succeed.
	runTool func(ctx context.Context, callID, name string) (failed bool)
}

func (c loopConfig) callTool(ctx context.Context, callID, name string) (failed bool) {
	return c.runTool != nil && c.runTool(ctx, callID, name)
}

var declaredTools = []string{"lookup", "search"}

type sdk struct {
	name, provider string
	// runLoop requests responses and runs their tool calls, until a response has none.
	runLoop func(context.Context, loopConfig) error
	// marksToolErrors is true if the format shows that a tool failed.
	marksToolErrors bool
}

var sdks = []sdk{
	{"chat", "openai", runChatLoop, false},
	{"responses", "openai", runResponsesLoop, false},
	{"anthropic", "anthropic", runAnthropicLoop, true},
	{"gemini", "gcp.gemini", runGeminiLoop, true},
}

func newOpenAIClient(config loopConfig) openai.Client {
	return openai.NewClient(option.WithBaseURL(config.url), option.WithAPIKey(mockmodel.Canary), option.WithHTTPClient(config.client))
}

func runChatLoop(ctx context.Context, config loopConfig) error {
	client := newOpenAIClient(config)
	params := openai.ChatCompletionNewParams{Model: mockmodel.Model, Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage(mockmodel.Canary)}}
	for _, name := range declaredTools {
		params.Tools = append(params.Tools, openai.ChatCompletionFunctionTool(openai.FunctionDefinitionParam{Name: name}))
	}
	for {
		var completion *openai.ChatCompletion
		var err error
		if config.streamed {
			var accumulator openai.ChatCompletionAccumulator
			stream := client.Chat.Completions.NewStreaming(ctx, params)
			for stream.Next() {
				accumulator.AddChunk(stream.Current())
			}
			completion, err = &accumulator.ChatCompletion, stream.Err()
			_ = stream.Close()
		} else {
			completion, err = client.Chat.Completions.New(ctx, params)
		}
		if err != nil || len(completion.Choices[0].Message.ToolCalls) == 0 {
			return err
		}
		params.Messages = append(params.Messages, completion.Choices[0].Message.ToParam())
		for _, call := range completion.Choices[0].Message.ToolCalls {
			config.callTool(ctx, call.ID, call.Function.Name)
			params.Messages = append(params.Messages, openai.ToolMessage(mockmodel.Canary, call.ID))
		}
	}
}

func runResponsesLoop(ctx context.Context, config loopConfig) error {
	client := newOpenAIClient(config)
	params := responses.ResponseNewParams{Model: mockmodel.Model}
	input := &params.Input.OfInputItemList
	*input = append(*input, responses.ResponseInputItemParamOfMessage(mockmodel.Canary, responses.EasyInputMessageRoleUser))
	for _, name := range declaredTools {
		params.Tools = append(params.Tools, responses.ToolParamOfFunction(name, map[string]any{}, false))
	}
	for {
		response := &responses.Response{}
		var err error
		if config.streamed {
			stream := client.Responses.NewStreaming(ctx, params)
			for stream.Next() {
				*response = stream.Current().Response
			}
			err = stream.Err()
			_ = stream.Close()
		} else if response, err = client.Responses.New(ctx, params); err != nil {
			return err
		}
		itemCount := len(*input)
		for _, item := range response.Output {
			if item.Type == "function_call" {
				config.callTool(ctx, item.CallID, item.Name)
				output := responses.ResponseInputItemParamOfFunctionCallOutput(mockmodel.Canary)
				output.OfFunctionCallOutput.CallID = openai.String(item.CallID)
				*input = append(*input, responses.ResponseInputItemParamOfFunctionCall("{}", item.CallID, item.Name), output)
			}
		}
		if len(*input) == itemCount {
			return err
		}
	}
}

func runAnthropicLoop(ctx context.Context, config loopConfig) error {
	client := newAnthropicClient(config.url, anthropicoption.WithHTTPClient(config.client))
	params := anthropic.MessageNewParams{
		Model: mockmodel.Model, MaxTokens: 100, Messages: []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock(mockmodel.Canary))},
	}
	for _, name := range declaredTools {
		params.Tools = append(params.Tools, anthropic.ToolUnionParamOfTool(anthropic.ToolInputSchemaParam{}, name))
	}
	for {
		message := &anthropic.Message{}
		var err error
		if config.streamed {
			stream := client.Messages.NewStreaming(ctx, params)
			for stream.Next() {
				_ = message.Accumulate(stream.Current())
			}
			err = stream.Err()
			_ = stream.Close()
		} else if message, err = client.Messages.New(ctx, params); err != nil {
			return err
		}
		var results []anthropic.ContentBlockParamUnion
		for _, block := range message.Content {
			if block.Type == "tool_use" {
				results = append(results, anthropic.NewToolResultBlock(block.ID, mockmodel.Canary, config.callTool(ctx, block.ID, block.Name)))
			}
		}
		if len(results) == 0 {
			return err
		}
		params.Messages = append(params.Messages, message.ToParam(), anthropic.NewUserMessage(results...))
	}
}

func runGeminiLoop(ctx context.Context, config loopConfig) error {
	client, err := genai.NewClient(ctx, &genai.ClientConfig{
		APIKey: mockmodel.Canary, Backend: genai.BackendGeminiAPI, HTTPClient: config.client,
		HTTPOptions: genai.HTTPOptions{BaseURL: config.url, RetryOptions: &genai.HTTPRetryOptions{
			Attempts: new(int32(3)), InitialDelay: new(0.001), MaxDelay: new(0.001), Jitter: new(0.0),
		}},
	})
	if err != nil {
		return err
	}
	tool := &genai.Tool{}
	for _, name := range declaredTools {
		tool.FunctionDeclarations = append(tool.FunctionDeclarations, &genai.FunctionDeclaration{Name: name})
	}
	chat, err := client.Chats.Create(ctx, mockmodel.Model, &genai.GenerateContentConfig{Tools: []*genai.Tool{tool}}, nil)
	if err != nil {
		return err
	}
	for parts := []*genai.Part{genai.NewPartFromText(mockmodel.Canary)}; len(parts) > 0; {
		chunks := func(yield func(*genai.GenerateContentResponse, error) bool) { yield(chat.Send(ctx, parts...)) }
		if config.streamed {
			chunks = chat.SendStream(ctx, parts...)
		}
		var calls []*genai.FunctionCall
		for chunk, err := range chunks {
			if err != nil {
				return err
			}
			calls = append(calls, chunk.FunctionCalls()...)
		}
		parts = nil
		for _, call := range calls {
			resultKey := "output"
			if config.callTool(ctx, call.ID, call.Name) {
				resultKey = "error"
			}
			parts = append(parts, genai.NewPartFromFunctionResponse(call.Name, map[string]any{resultKey: mockmodel.Canary}))
		}
	}
	return nil
}
