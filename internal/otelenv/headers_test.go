package otelenv_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/agentotel/agentotel/internal/otelenv"
	"github.com/agentotel/agentotel/internal/propertytest"
	"github.com/agentotel/agentotel/internal/testutil"
)

func getHeaders(t *testing.T, destination *otelenv.Destination) map[string]string {
	t.Helper()
	headers, err := destination.Headers.Get(t.Context())
	testutil.RequireNoError(t, err)
	return headers
}

func TestHeadersStayWithTheirEndpoint(t *testing.T) {
	for _, c := range []struct{ higher, lower, expected string }{
		{"ENDPOINT=b.example", "HEADERS=Token=Bearer%20x", "Bearer x"},
		{"ENDPOINT=a.example", "ENDPOINT=a.example;HEADERS=token=x", "x"},
		{"HEADERS=token=x", "ENDPOINT=a.example;HEADERS=token=y", "x"},
		{"", "TRACES_ENDPOINT=b.example;ENDPOINT=a.example;HEADERS=token=x", "x"},
		{"ENDPOINT=b.example", "ENDPOINT=a.example;HEADERS=token=x", ""},
		{"ENDPOINT=b.example", "TRACES_ENDPOINT=a.example;HEADERS=token=x", ""},
		{"TRACES_ENDPOINT=b.example", "ENDPOINT=a.example;TRACES_HEADERS=token=x", ""},
	} {
		destination := otelenv.Resolve(parseLayer(c.higher), parseLayer(c.lower)).Traces
		testutil.AssertEqual(t, c.higher+" over "+c.lower, getHeaders(t, destination)["token"], c.expected)
	}
}

func TestOverrideHeadersRoundTrip(t *testing.T) {
	propertytest.Check(t, func(r *rapid.T) {
		expected := rapid.MapOf(rapid.StringMatching(`[a-z%'-]{1,4}`), rapid.StringMatching(`[ -~]{0,8}`)).Draw(r, "headers")
		testutil.AssertEqual(t, "headers", getHeaders(t, otelenv.Resolve(otelenv.Overrides{Headers: expected}.Layer()).Traces), expected)
	})
}

func resolveWithSource(read func(context.Context) (map[string]string, error)) *otelenv.Resolved {
	return otelenv.Resolve(
		otelenv.Overrides{Headers: map[string]string{"token": "literal", "tenant": "a"}, GetHeaders: read}.Layer(), parseLayer("HEADERS=lower=layer"))
}

func TestHeaderSourceIsCachedUntilRejectedOrOld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		readCount := 0
		resolved := resolveWithSource(func(context.Context) (map[string]string, error) {
			readCount++
			return map[string]string{"Token": strconv.Itoa(readCount)}, nil
		})
		id := resolved.Traces.ID()
		testutil.AssertEqual(t, "first", getHeaders(t, resolved.Traces), map[string]string{"token": "1", "tenant": "a"})
		testutil.AssertEqual(t, "other signal", getHeaders(t, resolved.Metrics)["token"], "1")

		attemptStart := time.Now()
		time.Sleep(time.Second)
		resolved.Traces.Headers.Invalidate(attemptStart)
		testutil.AssertEqual(t, "after a rejection", getHeaders(t, resolved.Traces)["token"], "2")
		resolved.Metrics.Headers.Invalidate(attemptStart)
		testutil.AssertEqual(t, "after another rejection of the first token", getHeaders(t, resolved.Traces)["token"], "2")

		time.Sleep(5 * time.Minute)
		testutil.AssertEqual(t, "during the refresh", getHeaders(t, resolved.Traces)["token"], "2")
		synctest.Wait()
		testutil.AssertEqual(t, "after the refresh", getHeaders(t, resolved.Traces)["token"], "3")
		testutil.AssertEqual(t, "id", resolved.Traces.ID(), id)
	})
}

func TestSlowHeaderSourceServesLaterAttempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		startTime := time.Now()
		destination := resolveWithSource(func(context.Context) (map[string]string, error) {
			time.Sleep(6 * time.Second)
			return map[string]string{"token": "slow"}, nil
		}).Traces
		ctx, cancel := context.WithTimeout(t.Context(), 4*time.Second)
		defer cancel()
		_, err := destination.Headers.Get(ctx)
		testutil.AssertEqual(t, "timed out", errors.Is(err, context.DeadlineExceeded), true)
		testutil.AssertEqual(t, "token", getHeaders(t, destination)["token"], "slow")
		testutil.AssertEqual(t, "elapsed time", time.Since(startTime), 6*time.Second)
	})
}

func TestHeaderSourceFailureIsError(t *testing.T) {
	for expected, read := range map[string]func(context.Context) (map[string]string, error){
		"vault is sealed":     func(context.Context) (map[string]string, error) { return nil, errors.New("vault is sealed") },
		"panic: bug":          func(context.Context) (map[string]string, error) { panic("bug") },
		"not printable ASCII": func(context.Context) (map[string]string, error) { return map[string]string{"a": "b\r\nc: d"}, nil },
	} {
		_, err := resolveWithSource(read).Traces.Headers.Get(t.Context())
		testutil.AssertContains(t, fmt.Sprint(err), "Config.GetHeaders: ", expected)
	}
}

func TestReloadableHeadersKeepIDAndVersion1ID(t *testing.T) {
	resolveFile := func(variables string) *otelenv.Destination {
		layer := parseLayer(variables)
		layer.ReloadHeaders = func() (string, error) { return "token=new", nil }
		return otelenv.Resolve(layer).Traces
	}
	destination := resolveFile("HEADERS=token=old")
	testutil.AssertEqual(t, "initial token", getHeaders(t, destination)["token"], "old")
	destination.Headers.Invalidate(time.Now())
	testutil.AssertEqual(t, "reloaded token", getHeaders(t, destination)["token"], "new")
	testutil.AssertEqual(t, "id", destination.ID(), resolveFile("HEADERS=token=new").ID())
	testutil.AssertEqual(t, "version 1 id", destination.Version1ID(), resolveVariables("HEADERS=token=old").Traces.Version1ID())
}
