package main

import (
	"context"
	"fmt"

	"go.opentelemetry.io/otel"
)

var orders = map[string]string{"1042": "shipped on Monday"}

// findOrder knows only the OpenTelemetry API, as an instrumented database
// client would. Its span lands under the tool call, because ctx is the call's.
func findOrder(ctx context.Context, order string) (string, error) {
	_, span := otel.Tracer("orders").Start(ctx, "SELECT orders")
	defer span.End()
	status, found := orders[order]
	if !found {
		return "", fmt.Errorf("there is no order %s", order)
	}
	return status, nil
}
