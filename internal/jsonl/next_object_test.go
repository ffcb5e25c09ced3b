package jsonl

import (
	"math/rand/v2"
	"strings"
	"testing"
)

func TestIndexBraceQuoteMatchesStandardLibrary(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		var line strings.Builder
		for range random.IntN(60) {
			line.WriteString([]string{"{", `{\"`, `x"`, "z#", "é", strings.Repeat("x", random.IntN(100))}[random.IntN(6)])
		}
		line.WriteString([]string{`{"`, `{`, ""}[random.IntN(3)] + strings.Repeat("y", random.IntN(40)))
		if actual, expected := indexBraceQuote(line.String(), 0), strings.Index(line.String(), `{"`); actual != expected {
			t.Fatalf("index %d, expected %d, in %s", actual, expected, line.String())
		}
	}
}
