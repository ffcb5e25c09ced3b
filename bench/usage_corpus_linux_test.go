package bench

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/agentotel/agentotel/internal/testutil"
)

const corpusSessionCount = 2000

// tokenTotals is what a corpus contains, under the names of `usage --json`.
type tokenTotals struct {
	Input  int64 `json:"input_tokens"`
	Output int64 `json:"output_tokens"`
}

func (t *tokenTotals) add(other tokenTotals) {
	t.Input, t.Output = t.Input+other.Input, t.Output+other.Output
}

func writeCorpusFile(b *testing.B, path string, data []byte) {
	testutil.RequireNoError(b, os.MkdirAll(filepath.Dir(path), 0o700))
	testutil.RequireNoError(b, os.WriteFile(path, data, 0o600))
}

// newResultText returns escaped source code of about byteCount bytes.
func newResultText(byteCount int) string {
	return strings.Repeat(`\tif err := run(\"step\"); err != nil {\n`, byteCount/40)
}

// sessionShape describes a generated session. Each request but a run's last calls a tool.
type sessionShape struct {
	index                                 int
	start                                 time.Time
	runCount, requestsPerRun, resultBytes int
}

func (s sessionShape) writePi(b *testing.B, home string, totals *tokenTotals) {
	var file bytes.Buffer
	now, project := s.start.UTC(), fmt.Sprint("project", s.index%37)
	model := []string{"claude-sonnet-4-5", "claude-opus-4-5", "gpt-5.1-codex"}[s.index%3]
	writeMessage := func(fields string, arguments ...any) {
		now = now.Add(4 * time.Second)
		fmt.Fprintf(&file, `{"type":"message","id":"%08x","parentId":null,"timestamp":%q,"message":{%s,"timestamp":%d}}`+"\n",
			file.Len(), now.Format("2006-01-02T15:04:05.000Z"), fmt.Sprintf(fields, arguments...), now.UnixMilli())
	}
	fmt.Fprintf(&file, `{"type":"session","version":3,"id":"session-%d","timestamp":%q,"cwd":"/home/user/%s"}`+"\n", s.index, now.Format(time.RFC3339), project)
	result := newResultText(s.resultBytes)
	for run := range s.runCount {
		writeMessage(`"role":"user","content":[{"type":"text","text":"Fix the failing test."}]`)
		for request := range s.requestsPerRun {
			id, isLast := fmt.Sprint(s.index, "_", run, "_", request), request == s.requestsPerRun-1
			content, stopReason := `{"type":"toolCall","id":"call_`+id+`","name":"read","arguments":{"path":"main.go"}}`, "toolUse"
			if isLast {
				content, stopReason = `{"type":"text","text":"Done."}`, "stop"
			}
			writeMessage(`"role":"assistant","content":[%s],"provider":"demo","model":%q,"usage":{"input":100,"output":20,"cacheRead":900,"cacheWrite":0,`+
				`"totalTokens":1020,"cost":{"total":0.001}},"stopReason":%q,"responseId":"resp_%s"`, content, model, stopReason, id)
			if totals.Input, totals.Output = totals.Input+1000, totals.Output+20; !isLast {
				writeMessage(`"role":"toolResult","toolCallId":"call_%s","toolName":"read","content":[{"type":"text","text":"%s"}],"isError":false`, id, result)
			}
		}
	}
	writeCorpusFile(b, filepath.Join(home, ".pi/agent/sessions", project, fmt.Sprintf("%06d_session-%d.jsonl", s.index, s.index)), file.Bytes())
}

// newMixedShape makes one session in 20 long.
func newMixedShape(index int) sessionShape {
	shape := sessionShape{index: index, start: time.Now().Add(-2 * time.Hour * time.Duration(1+index)), runCount: 1, requestsPerRun: 3, resultBytes: 1000}
	if index%20 == 0 {
		shape.runCount, shape.requestsPerRun, shape.resultBytes = 5, 40, 12_500
	}
	return shape
}

func writePiCorpus(b *testing.B, home string) (totals tokenTotals) {
	for index := range corpusSessionCount {
		newMixedShape(index).writePi(b, home, &totals)
	}
	return totals
}
