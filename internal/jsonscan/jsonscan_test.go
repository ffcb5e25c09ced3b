package jsonscan

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"strings"
	"testing"

	"github.com/agentotel/agentotel/internal/testutil"
)

func TestScannerReadsSelectedMembers(t *testing.T) {
	scanner := New(`{"skipped": {"a": ["]", "\\", "\"}"]}, "text": "a\nb", "list": [1, {}, 2e1], "wrongType": {"a": 1}, "flag": true,}`)
	var text, wrongType string
	var numbers []int64
	var flag bool
	for name := range scanner.IterateMembers {
		switch name {
		case "text":
			text = scanner.ReadString()
		case "wrongType":
			wrongType = scanner.ReadString()
		case "flag":
			flag = scanner.ReadBool()
		case "list":
			for range scanner.IterateElements {
				numbers = append(numbers, scanner.ReadInt())
			}
		}
	}
	testutil.AssertEqual(t, "values", []any{text, wrongType, numbers, flag, scanner.Failed}, []any{"a\nb", "", []int64{1, 0, 20}, true, false})
}

func TestScannerFailsOnEveryTruncation(t *testing.T) {
	const text = `{"a":{"b":[1,"x\\"]},"c":"\"","d":null}`
	for length := range len(text) {
		if scanner := New(text[:length]); !hasFailed(&scanner) {
			t.Errorf("no failure for %s", text[:length])
		}
	}
}

func TestScannerSkipsDeepNesting(t *testing.T) {
	scanner := New(`{"a":` + strings.Repeat("[", 1<<20) + strings.Repeat("]", 1<<20) + `}`)
	testutil.AssertEqual(t, "failed", hasFailed(&scanner), false)
}

func hasFailed(scanner *Scanner) bool {
	for range scanner.IterateMembers {
	}
	return scanner.Failed
}

func TestReadStringMatchesStandardLibraryAtEveryOffset(t *testing.T) {
	for length := range 2 * shortStringBytes {
		for _, special := range []string{"", `"`, `\`, `\"`, "\n", "é", "!#[]"} {
			for _, expected := range []string{strings.Repeat("x", length) + special, special + strings.Repeat("x", length) + special + "y"} {
				encoded, err := json.Marshal([]string{expected, "next", strings.Repeat("z", length%9)})
				testutil.RequireNoError(t, err)
				scanner, actual := New(string(encoded)), []string(nil)
				for range scanner.IterateElements {
					actual = append(actual, scanner.ReadString())
				}
				testutil.AssertEqual(t, string(encoded), actual, []string{expected, "next", strings.Repeat("z", length%9)})
			}
		}
	}
}

func FuzzScannerMatchesStandardLibrary(f *testing.F) {
	f.Add(`{"a": "x\\", "b" : [1, {"c": "]"}], "d": -1.5e3}`)
	f.Add(`{"a":"\"`)
	f.Fuzz(func(t *testing.T, text string) {
		scanner, actual := New(text), map[string]string{}
		for name := range scanner.IterateMembers {
			actual[name] = scanner.ReadRaw()
		}
		var expected map[string]jsontext.Value
		if json.Unmarshal([]byte(text), &expected) != nil {
			return
		}
		testutil.AssertEqual(t, "failed", scanner.Failed, false)
		testutil.AssertEqual(t, "member count", len(actual), len(expected))
		for name, raw := range actual {
			if !strings.Contains(name, `\`) {
				testutil.AssertEqual(t, name, raw, string(expected[name]))
			}
		}
	})
}
