package genaihttp

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/agentotel/agentotel/internal/propertytest"
)

func TestCompactionEmptiesOnlyLongStrings(t *testing.T) {
	text := rapid.Custom(func(t *rapid.T) string {
		return strings.Repeat(rapid.StringOfN(rapid.RuneFrom([]rune("a\"\\\né")), 0, 6, -1).Draw(t, "unit"), rapid.SampledFrom([]int{1, 100, 600}).Draw(t, "count"))
	})
	propertytest.Check(t, func(t *rapid.T) {
		texts := rapid.SliceOf(text).Draw(t, "texts")
		texts = slices.Insert(texts, rapid.IntRange(0, len(texts)).Draw(t, "index"), strings.Repeat("x", maxVerbatimBytes))
		document, _ := json.Marshal(texts)
		var buffer jsonBuffer
		for chunk := range slices.Chunk(document, rapid.IntRange(1, 700).Draw(t, "chunkBytes")) {
			_, _ = buffer.Write(chunk)
		}
		for i := range texts {
			if encoded, _ := json.Marshal(texts[i]); len(encoded)-1 > maxStringBytes {
				texts[i] = ""
			}
		}
		if expected, _ := json.Marshal(texts); string(buffer.data) != string(expected) {
			t.Fatalf("actual %s, expected %s", buffer.data, expected)
		}
	})
}
