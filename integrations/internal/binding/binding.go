// Package binding holds what the integrations share. Like them, it records through the adapter's public API only.
package binding

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"go.opentelemetry.io/otel/attribute"

	"github.com/agentotel/agentotel/adapter"
	"github.com/agentotel/agentotel/event"
)

// usageMissingKey marks a successful request whose tokens are not known.
const usageMissingKey = attribute.Key("agent.request.usage_missing")

// ToolCall is a call that a model's response asks for.
type ToolCall struct{ ID, Name string }

// FindRunForRequest returns the run in which to record a model request. It returns nil if ctx has no run,
// or has a request that is being recorded: the outermost integration records it, so that it counts once.
func FindRunForRequest(ctx context.Context) *adapter.Run {
	if adapter.RequestFromContext(ctx).IsRecording() {
		return nil
	}
	return adapter.RunFromContext(ctx)
}

// StartRequest starts a request in the run that [FindRunForRequest] returns, under the tool call that makes it if there is one.
func StartRequest(ctx context.Context, info adapter.RequestInfo) adapter.Request {
	if tool := adapter.ToolFromContext(ctx); tool.IsRecording() {
		return tool.StartRequest(info)
	}
	return FindRunForRequest(ctx).StartRequest(info)
}

// EndRequest ends request, which was sent with ctx. After a successful response, the run expects toolCalls.
func EndRequest(ctx context.Context, request adapter.Request, response adapter.Response, toolCalls []ToolCall, err error) {
	if err != nil {
		request.End(response, ResolveError(ctx, err))
		return
	}
	if len(toolCalls) > 0 && !request.IsRecording() {
		toolCalls = nil
	}
	if response.Usage == (event.Usage{}) {
		request.SetAttributes(usageMissingKey.Bool(true))
	}
	request.End(response, nil)
	for _, call := range toolCalls {
		adapter.RunFromContext(ctx).ExpectTool(call.ID, call.Name)
	}
}

// ResolveError adds the context's error to a non-nil err. An operation that was cancelled
// with a cause often returns that cause alone, which would be classified as a failure.
func ResolveError(ctx context.Context, err error) error {
	if err == nil || ctx.Err() == nil || errors.Is(err, ctx.Err()) {
		return err
	}
	return errors.Join(err, ctx.Err())
}

// StartTool starts a call of a tool that a framework is about to execute, and that therefore exists.
// It returns the zero handle if ctx has no run, or if that call is already being recorded.
func StartTool(ctx context.Context, call ToolCall) adapter.Tool {
	run := adapter.RunFromContext(ctx)
	run.DeclareTools(call.Name)
	switch parent := adapter.ToolFromContext(ctx); {
	case !parent.IsRecording():
		return run.StartTool(call.ID, call.Name)
	case parent.Name() == call.Name:
		return adapter.Tool{}
	default:
		return parent.StartTool(call.ID, call.Name)
	}
}

// conventionalProviders maps frameworks' provider names to those of the GenAI conventions.
var conventionalProviders = map[string]string{
	"azure": "azure.ai.openai", "azureopenai": "azure.ai.openai", "bedrock": "aws.bedrock",
	"claude": "anthropic", "gemini": "gcp.gemini", "google": "gcp.gemini",
}

// NormalizeProvider returns the value of gen_ai.provider.name for a framework's name of a provider.
func NormalizeProvider(name string) string {
	name = strings.ToLower(name)
	return cmp.Or(conventionalProviders[name], name)
}
