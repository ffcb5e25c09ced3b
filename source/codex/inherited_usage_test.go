package codex

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/agentotel/agentotel/internal/testutil"
	"github.com/agentotel/agentotel/source/internal/linedecoder"
	"github.com/agentotel/agentotel/source/internal/runformat"
)

func TestFirstTotalOfLiveThreadIsOmittedIfItPredatesLaunch(t *testing.T) {
	for name, c := range map[string]struct {
		threadAge, runDuration time.Duration
		isOmitted              bool
	}{
		"resumed thread": {time.Minute, time.Second, true},
		"new thread":     {-time.Second, time.Second, false},
		"saved stream":   {time.Minute, 0, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			created := time.Now().Add(-c.threadAge).UnixMilli()
			threadID := fmt.Sprintf("%08x-%04x-7000-8000-000000000000", created>>16, created&0xffff)
			collector, omittedCount := linedecoder.NewCollector(0), 0
			decoder := Source{}.NewDecoder(OmitInheritedUsage(collector, Launch{Start: time.Now()}, func() { omittedCount++ }))
			for line := range strings.Lines(formatStream(threadID, "", 100, 10) + formatStream(threadID, "", 130, 11)) {
				_, err := io.WriteString(decoder, line)
				testutil.RequireNoError(t, err)
				time.Sleep(c.runDuration)
			}
			expected := []string{"run total(,100) end", "run total(,30) end"}
			if c.isOmitted {
				expected[0] = "run end"
			}
			testutil.AssertEqual(t, name, runformat.FormatRuns(collector.Runs), expected)
			testutil.AssertEqual(t, name+": reported", omittedCount == 1, c.isOmitted)
		})
	}
}
