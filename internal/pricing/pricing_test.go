package pricing

import (
	"encoding/json/v2"
	"fmt"
	"math"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/internal/propertytest"
	"github.com/agentotel/agentotel/internal/testutil"
)

var (
	requestTime = time.Date(2026, 12, 1, 12, 0, 0, 0, time.UTC)
	sampleUsage = event.Usage{Input: 50_000, CacheRead: 20_000, CacheWrite: 7000, CacheWrite1h: 3000, Output: 900, Reasoning: 400}
)

func TestCostsMatchGenaiPrices(t *testing.T) {
	vectors, err := os.ReadFile("testdata/vectors.tsv")
	testutil.RequireNoError(t, err)
	lines := strings.Split(strings.TrimSpace(string(vectors)), "\n")[1:]
	if len(lines) < 100 {
		t.Fatalf("expected at least 100 vectors, found %d", len(lines))
	}
	table := NewTable(nil)
	for _, line := range lines {
		fields := strings.Split(line, "\t")
		at, err := time.Parse(time.RFC3339, fields[2])
		testutil.RequireNoError(t, err)
		usage, expected := sampleUsage, 0.0
		_, err = fmt.Sscan(fields[3]+" "+fields[4], &usage.Input, &expected)
		testutil.RequireNoError(t, err)
		actual, priced := table.EstimateCost(fields[0], fields[1], at, usage)
		testutil.AssertEqual(t, line+": priced", priced, true)
		testutil.AssertEqual(t, line, actual, expected)
	}
}

func TestCatalogIsWellFormed(t *testing.T) {
	for _, provider := range loadCatalog() {
		lists := []string{string(provider.namePatterns), string(provider.modelPatterns)}
		for line := range strings.Lines(provider.modelLines) {
			patterns, encoded, _ := strings.Cut(line, "\t")
			lists = append(lists, patterns)
			var tariffs schedule
			testutil.RequireNoError(t, json.Unmarshal([]byte(encoded), &tariffs, json.RejectUnknownMembers(true)))
			if len(tariffs) == 0 {
				t.Errorf("no tariff in %q", line)
			}
		}
		for pattern := range strings.FieldsFuncSeq(strings.Join(lists, ","), func(r rune) bool { return r == ',' }) {
			if !strings.Contains("=^$~", pattern[:1]) {
				_, err := regexp.Compile(pattern[1:])
				testutil.RequireNoError(t, err)
			}
		}
	}
}

func TestSpellingsHaveTheSamePrice(t *testing.T) {
	table := NewTable(nil)
	for canonical, spellings := range map[modelKey][]modelKey{
		{"anthropic", "claude-opus-5"}: {
			{"", "claude-opus-5"}, {"firstParty", "claude-opus-5[1m]"}, {"my-gateway", "anthropic/claude-opus-5"}, {"Anthropic", " Claude-Opus-5 "},
		},
		{"openai", "gpt-5"}:          {{"openai-codex", "gpt-5"}, {"azure.ai.openai", "gpt-5"}, {"", "gpt-5-20250807"}, {"openai", "gpt-5-2031-01-01"}},
		{"google", "gemini-2.5-pro"}: {{"gcp.gemini", "models/gemini-2.5-pro"}, {"gcp.gen_ai", "gemini-2.5-pro"}, {"openai", "gemini-2.5-pro"}},
		{"x-ai", "grok-4.3"}:         {{"x_ai", "grok-4.3"}, {"xai", "grok-4.3"}},
	} {
		expected, _ := table.EstimateCost(canonical.provider, canonical.model, requestTime, sampleUsage)
		if expected <= 0 {
			t.Errorf("%v costs %v", canonical, expected)
		}
		for _, key := range spellings {
			actual, _ := table.EstimateCost(key.provider, key.model, requestTime, sampleUsage)
			testutil.AssertEqual(t, fmt.Sprint(key), actual, expected)
		}
	}
}

func TestModelsWithoutPriceAreUnpriced(t *testing.T) {
	table := NewTable(nil)
	for _, key := range []modelKey{
		{"", ""}, {"mock", "mock-large"}, {"anthropic", "<synthetic>"}, {"openai", "gpt-99"}, {"openai", "whisper-1"},
		{"ollama", "deepseek-chat"}, {"openai", "/"}, {"openai", "["}, {"anthropic", "claude-opus-4-5" + strings.Repeat("x", maxNameBytes)},
	} {
		if cost, priced := table.EstimateCost(key.provider, key.model, requestTime, sampleUsage); priced || cost != 0 {
			t.Errorf("%v: cost %v, priced %v", key, cost, priced)
		}
	}
}

func TestUserPricesTakePrecedence(t *testing.T) {
	table := NewTable(map[string]event.Price{
		"GPT-5":          {Input: 1, Output: 10},
		"azure/gpt-5":    {Input: 2, Output: 10, CacheRead: 0.5, CacheWrite: 3},
		"in-house":       {Input: 2, Output: 10, CacheRead: 0.5, CacheWrite: 3, CacheWrite1h: 4},
		"ollama/llama-4": {},
	})
	for key, expected := range map[modelKey]float64{
		{"openai", "gpt-5"}:            0.050 + 0.009,
		{"openai", "gpt-5-2025-08-07"}: 0.050 + 0.009,
		{"azure", "gpt-5"}:             0.046 + 0.010 + 0.021 + 0.009,
		{"", "in-house"}:               0.046 + 0.010 + 0.012 + 0.012 + 0.009,
		{"ollama", "llama-4"}:          0,
	} {
		actual, priced := table.EstimateCost(key.provider, key.model, time.Time{}, sampleUsage)
		testutil.AssertEqual(t, fmt.Sprint(key, " priced"), priced, true)
		testutil.AssertEqual(t, fmt.Sprint(key), actual, expected)
	}
}

func TestCostIsFiniteAndNonNegative(t *testing.T) {
	table := NewTable(nil)
	propertytest.Check(t, func(t *rapid.T) {
		usage := rapid.Make[event.Usage]().Draw(t, "usage")
		model := rapid.SampledFrom([]string{"claude-sonnet-4-6", "deepseek-chat", "gemini-2.5-pro"}).Draw(t, "model")
		cost, priced := table.EstimateCost("", model, time.Unix(rapid.Int64().Draw(t, "time"), 0), usage)
		if !priced || !(cost >= 0) || math.IsInf(cost, 0) {
			t.Fatalf("cost %v, priced %v", cost, priced)
		}
	})
}

func TestRepeatedModelDoesNotAllocate(t *testing.T) {
	table := NewTable(nil)
	allocations := testing.AllocsPerRun(100, func() {
		table.EstimateCost("Anthropic", "claude-opus-5-20260101", requestTime, sampleUsage)
		table.EstimateCost("mock", "mock-large", requestTime, sampleUsage)
	})
	testutil.AssertEqual(t, "allocations", allocations, 0)
}

func TestCacheIsBoundedUnderConcurrentUse(t *testing.T) {
	table := NewTable(map[string]event.Price{"in-house": {Input: 1}})
	var group sync.WaitGroup
	for worker := range 4 {
		group.Go(func() {
			for i := range maxCachedModels {
				cost, _ := table.EstimateCost(fmt.Sprint(worker, "-", i), "in-house", requestTime, event.Usage{Input: 1e6})
				if cost != 1 {
					t.Errorf("cost is %v, expected 1", cost)
				}
			}
		})
	}
	group.Wait()
	if len(table.cache) > maxCachedModels {
		t.Errorf("cache has %d entries, expected at most %d", len(table.cache), maxCachedModels)
	}
}

func BenchmarkFirstLookup(b *testing.B) {
	for b.Loop() {
		NewTable(nil).EstimateCost("openrouter", "openai/gpt-99-20310101", requestTime, sampleUsage)
	}
}

func BenchmarkRepeatedLookup(b *testing.B) {
	table := NewTable(nil)
	for b.Loop() {
		table.EstimateCost("anthropic", "claude-sonnet-4-6", requestTime, sampleUsage)
	}
}
