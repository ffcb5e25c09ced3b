// Agentloop is a small agent loop that reports to the adapter. Its model is
// scripted, so it needs no key.
//
//	docker compose up -d
//	go run ./examples/agentloop
//
// It sends to localhost:4317, or wherever the OTEL_* variables say.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/agentotel/agentotel/adapter"
)

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "agentloop:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, out io.Writer) error {
	telemetry, err := adapter.New(adapter.Config{ServiceName: "agentloop", Delta: true}) // deltas suit a short process
	if err != nil {
		return err
	}
	// From here on, spans made through otel.Tracer share the adapter's buffer and report.
	telemetry.Register()

	agentRun := telemetry.StartRun(ctx, adapter.RunInfo{Agent: "support"})
	answer := loop(ctx, agentRun, "Where is order 1042")
	agentRun.End(nil)
	fmt.Fprintf(out, "%s\ntrace %s\n", answer, agentRun.TraceID())

	if report := telemetry.Shutdown(ctx); !report.Complete() {
		return errors.New(report.String())
	}
	return nil
}

// loop asks the model and runs the tools that it calls, until it calls none.
func loop(ctx context.Context, run *adapter.Run, prompt string) string {
	var results []string
	for {
		turn := run.StartTurn()
		request := turn.StartRequest(adapter.RequestInfo{Provider: "example", Model: "scripted", ToolResults: len(results)})
		reply := askModel(prompt, results)
		request.End(adapter.Response{Usage: reply.usage}, nil)

		results = nil
		for _, call := range reply.calls {
			tool := turn.StartTool(call.id, "find_order")
			result, err := findOrder(tool.Context(ctx), call.order)
			tool.End(err)
			if err != nil {
				result = err.Error() // for the model; only the error's class is exported
			}
			results = append(results, result)
		}
		turn.End()
		if len(reply.calls) == 0 {
			return reply.text
		}
	}
}
