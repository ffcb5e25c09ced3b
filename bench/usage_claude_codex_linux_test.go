package bench

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/agentotel/agentotel/internal/testutil"
)

var (
	uuidStartPattern = regexp.MustCompile(`"[0-9a-f]{8}(-[0-9a-f]{4}-)`)
	idPrefixPattern  = regexp.MustCompile(`"(msg|req|resp|toolu)_`)
	datePattern      = regexp.MustCompile(`"\d{4}-\d\d-\d\dT`)
	hourPattern      = regexp.MustCompile(`"\d{4}-\d\d-\d\dT\d\d`)
	timestampPattern = regexp.MustCompile(`"timestamp":"[^"]*"`)
)

// readTemplate returns the lines of the recordings that match pattern, with <copy> in each id.
func readTemplate(b *testing.B, pattern string) (lines []string) {
	paths, _ := filepath.Glob(testutil.GetRepositoryPath(pattern))
	for _, path := range paths {
		data, err := os.ReadFile(path)
		testutil.RequireNoError(b, err)
		text := idPrefixPattern.ReplaceAllString(uuidStartPattern.ReplaceAllString(string(data), `"<copy>$1`), `"${1}_<copy>`)
		lines = slices.AppendSeq(lines, strings.Lines(text))
	}
	return lines
}

// readClaudeCodeTemplate leaves out the running totals, which are wrong for a copy.
func readClaudeCodeTemplate(b *testing.B, scenario string) []string {
	lines := readTemplate(b, "source/claudecode/testdata/2.1.359/sessions/"+scenario+"/projects/*/*.jsonl")
	return slices.DeleteFunc(lines, func(line string) bool { return gjson.Get(line, "type").Str == "cost-state" })
}

func sumClaudeCodeTokens(lines []string) (totals tokenTotals) {
	responses := map[string]tokenTotals{} // a response has one line for each block
	for _, line := range lines {
		if usage := gjson.Get(line, "message.usage"); usage.Exists() {
			responses[gjson.Get(line, "message.id").Str] = tokenTotals{
				Input:  usage.Get("input_tokens").Int() + usage.Get("cache_read_input_tokens").Int() + usage.Get("cache_creation_input_tokens").Int(),
				Output: usage.Get("output_tokens").Int(),
			}
		}
	}
	for _, tokens := range responses {
		totals.add(tokens)
	}
	return totals
}

func getClaudeCodePath(home string, index int) string {
	return filepath.Join(home, ".claude/projects", fmt.Sprint("project", index%37), fmt.Sprintf("%08x-0000-4000-8000-000000000000.jsonl", index))
}

// writeClaudeCodeCorpus has the sessions of [writePiCorpus], made from the lines of a recorded run with one tool call.
func writeClaudeCodeCorpus(b *testing.B, home string) (totals tokenTotals) {
	lines := readClaudeCodeTemplate(b, "one-tool")
	var requestIndexes []int
	for i, line := range lines {
		if gjson.Get(line, "type").Str == "api-request" {
			requestIndexes = append(requestIndexes, i)
		}
		if strings.Contains(line, `"tool_result"`) {
			line = strings.ReplaceAll(line, "CANARY_RESULT_7f3a", "<result>")
		}
		lines[i] = timestampPattern.ReplaceAllString(line, `"timestamp":"<time>"`)
	}
	prompt, toolTurn, lastTurn := lines[:requestIndexes[0]], lines[requestIndexes[0]:requestIndexes[1]], lines[requestIndexes[1]:]
	sessionID, toolTurnTotals, lastTurnTotals := gjson.Get(lines[0], "sessionId").Str, sumClaudeCodeTokens(toolTurn), sumClaudeCodeTokens(lastTurn)
	copyIndex := 0
	for index := range corpusSessionCount {
		var file bytes.Buffer
		shape := newMixedShape(index)
		now, result := shape.start.UTC(), newResultText(shape.resultBytes)
		writeCopy := func(lines []string, tokens tokenTotals) {
			copyIndex++
			totals.add(tokens)
			for _, line := range lines {
				now = now.Add(time.Second / 2)
				file.WriteString(strings.NewReplacer(sessionID, fmt.Sprintf("%08x-0000-4000-8000-000000000000", index),
					"<copy>", fmt.Sprintf("%08x", copyIndex), "<time>", now.Format("2006-01-02T15:04:05.000Z"), "<result>", result).Replace(line))
			}
		}
		for range shape.runCount {
			writeCopy(prompt, tokenTotals{})
			for range shape.requestsPerRun - 1 {
				writeCopy(toolTurn, toolTurnTotals)
			}
			writeCopy(lastTurn, lastTurnTotals)
		}
		writeCorpusFile(b, getClaudeCodePath(home, index), file.Bytes())
	}
	return totals
}

// writeShortRunsCorpus copies a recorded Claude Code session under new ids and dates. One file in 20 has 20 copies.
// Its runs have two requests and almost no text, so it has ten times the runs of another corpus of its size.
func writeShortRunsCorpus(b *testing.B, home string) (totals tokenTotals) {
	template := readClaudeCodeTemplate(b, "terminal-ui")
	text, copyTotals := datePattern.ReplaceAllString(strings.Join(template, ""), `"<date>T`), sumClaudeCodeTokens(template)
	copyIndex := 0
	for index := range corpusSessionCount {
		var file bytes.Buffer
		for count := 0; count == 0 || index%20 == 0 && count < 20; count++ {
			copyIndex++
			date := time.Now().AddDate(0, 0, count-25-index/10).Format(time.DateOnly)
			file.WriteString(strings.NewReplacer("<copy>", fmt.Sprintf("%08x", copyIndex), "<date>", date).Replace(text))
			totals.add(copyTotals)
		}
		writeCorpusFile(b, getClaudeCodePath(home, index), file.Bytes())
	}
	return totals
}

// writeCodexCorpus copies a recorded session under new ids.
func writeCodexCorpus(b *testing.B, home string) (totals tokenTotals) {
	lines := readTemplate(b, "source/codex/testdata/0.177.4/sessions/terminal-ui/sessions/*/*/*/*.jsonl")
	var copyTotals tokenTotals
	for i, line := range lines {
		switch entry := gjson.Parse(line); {
		case entry.Get("type").Str == "token_usage_record":
			copyTotals.add(tokenTotals{entry.Get("payload.usage.input_tokens").Int(), entry.Get("payload.usage.output_tokens").Int()})
		case strings.HasSuffix(entry.Get("payload.type").Str, "_output"):
			lines[i] = strings.ReplaceAll(line, "CANARY_RESULT_7f3a", corpusResultText)
		}
	}
	text := strings.Join(lines, "")
	for index := range corpusSessionCount {
		totals.add(copyTotals)
		id, day := fmt.Sprintf("%08x", index), time.Now().AddDate(0, 0, -index/10)
		// The hours differ because ccusage takes equal tokens at equal times for a copy.
		copied := hourPattern.ReplaceAllString(strings.ReplaceAll(text, "<copy>", id), fmt.Sprintf(`"%sT%02d`, day.Format(time.DateOnly), index%10))
		name := "rollout-" + day.Format("2006-01-02T15-04-05-") + gjson.Get(copied, "payload.id").Str + ".jsonl"
		writeCorpusFile(b, filepath.Join(home, ".codex/sessions", day.Format("2006/01/02"), name), []byte(copied))
	}
	return totals
}
