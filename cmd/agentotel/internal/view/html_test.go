package view_test

import (
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/html"
	"pgregory.net/rapid"

	"github.com/agentotel/agentotel/internal/propertytest"
	"github.com/agentotel/agentotel/internal/semconv"
)

// listTags returns a page's elements and attribute names, without its text.
func listTags(page string) (tags []string) {
	document, err := html.Parse(strings.NewReader(page))
	requireNoError(err)
	for node := range document.Descendants() {
		if node.Type == html.ElementNode {
			tags = append(tags, "<"+node.Data)
			for _, attribute := range node.Attr {
				tags = append(tags, attribute.Key)
			}
		}
	}
	return tags
}

func TestTextCannotChangeThePage(t *testing.T) {
	expected := listTags(drawPage(newRunWithText("harmless")))
	pieces := rapid.SampledFrom([]string{unsafeText, "<b>", "</title>", `" x="`, "' y='", "<!--", "&", "%d", "\u202e", "\x00"})
	propertytest.Check(t, func(t *rapid.T) {
		actual := drawPage(newRunWithText(strings.Join(rapid.SliceOfN(pieces, 1, 4).Draw(t, "text"), "")))
		if !slices.Equal(listTags(actual), expected) || strings.ContainsAny(actual, "\x00\x1b\u009b\u202e\u2066") || strings.Contains(actual, "%!") {
			t.Fatalf("the page is:\n%s", actual)
		}
	})
}

func TestCapturedTextIsNeverDrawn(t *testing.T) {
	var tr trace
	tr.addSpan(tr.addRoot(10), "execute_tool bash", 0, 10, attributes{semconv.ToolArguments: "CANARY", semconv.ErrorText: "CANARY"})
	if actual := drawPage(&tr.Run); strings.Contains(actual, "CANARY") || !strings.Contains(actual, "execute_tool bash") {
		t.Errorf("the page is:\n%s", actual)
	}
}
