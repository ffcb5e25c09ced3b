package bench

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/agentotel/agentotel/internal/testutil"
)

// newLocalCommand returns the command for a user whose home directory is home. It exports nothing.
func newLocalCommand(b *testing.B, home, stateDirectory string, args ...string) *exec.Cmd {
	command := agentotel(b, home, "", args...)
	command.Env = append(command.Env, "AGENTOTEL_STATE_DIR="+stateDirectory, "AGENTOTEL_EXPORT=false")
	return command
}

func assertUsageTotals(b *testing.B, home, stateDirectory string, expected tokenTotals) {
	output, err := newLocalCommand(b, home, stateDirectory, "usage", "--json", "--since=all").Output()
	testutil.RequireNoError(b, err)
	var actual struct{ Total tokenTotals }
	testutil.RequireNoError(b, json.Unmarshal(output, &actual))
	testutil.AssertEqual(b, "tokens", actual.Total, expected)
}

// measurePeakMB polls /proc, since the child's rusage includes the memory of this process at the fork.
func measurePeakMB(b *testing.B, command *exec.Cmd) (peakMB float64) {
	testutil.RequireNoError(b, command.Start())
	for {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", command.Process.Pid))
		match := peakMemory.FindSubmatch(status)
		if match == nil { // it has exited
			testutil.RequireNoError(b, command.Wait())
			return peakMB
		}
		kilobytes, _ := strconv.ParseFloat(string(match[1]), 64)
		peakMB = kilobytes / 1024
		time.Sleep(time.Millisecond)
	}
}

// BenchmarkUsage compares a first and a repeated `usage` over 2,000 sessions with ccusage, which BENCH_CCUSAGE names.
// BENCH_PI_HOME can name a home directory to read in place of the generated one, with its totals in expected.json.
func BenchmarkUsage(b *testing.B) {
	ccusage := os.Getenv("BENCH_CCUSAGE")
	if ccusage == "" {
		b.Skip("set BENCH_CCUSAGE to the executable of `npm install ccusage@20.0.24`")
	}
	for _, agent := range []struct {
		name, peerCommand string
		writeCorpus       func(*testing.B, string) tokenTotals
	}{
		{"pi", "pi", writePiCorpus}, {"claude", "claude", writeClaudeCodeCorpus}, {"claude_short_runs", "claude", writeShortRunsCorpus},
		{"codex", "codex", writeCodexCorpus}, {"gemini", "gemini", writeGeminiCorpus}, {"opencode", "opencode", writeOpencodeCorpus},
	} {
		b.Run(agent.name, func(b *testing.B) {
			var expected tokenTotals
			home := os.Getenv("BENCH_" + strings.ToUpper(agent.name) + "_HOME")
			if home == "" {
				home = b.TempDir()
				expected = agent.writeCorpus(b, home)
			} else {
				data, err := os.ReadFile(filepath.Join(home, "expected.json"))
				testutil.RequireNoError(b, err)
				testutil.RequireNoError(b, json.Unmarshal(data, &expected))
			}
			stateDirectory := b.TempDir()
			assertUsageTotals(b, home, stateDirectory, expected)
			newUsage := func(stateDirectory string) *exec.Cmd {
				return newLocalCommand(b, home, stateDirectory, "usage", "--json", "--since=all")
			}
			newPeer := func() *exec.Cmd {
				command := exec.Command(ccusage, agent.peerCommand, "daily", "--json", "--offline")
				command.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + home}
				return command
			}
			measureCPUMs := func(command *exec.Cmd) float64 {
				testutil.RequireNoError(b, command.Run())
				return float64(command.ProcessState.UserTime()+command.ProcessState.SystemTime()) / 1e6
			}
			medians := compare(15,
				func() float64 { return wallMs(b, newPeer()) },
				func() float64 { return wallMs(b, newUsage(b.TempDir())) },
				func() float64 { return wallMs(b, newUsage(stateDirectory)) },
				func() float64 { return measureCPUMs(newPeer()) },
				func() float64 { return measureCPUMs(newUsage(b.TempDir())) },
				func() float64 { return measureCPUMs(newUsage(stateDirectory)) },
				func() float64 { return measurePeakMB(b, newUsage(b.TempDir())) })
			report(b, map[string]float64{
				"ccusage-ms": medians[0], "first/ccusage": medians[1] / medians[0], "repeated/ccusage": medians[2] / medians[0],
				"ccusage-cpu-ms": medians[3], "first/ccusage-cpu": medians[4] / medians[3], "repeated/ccusage-cpu": medians[5] / medians[3],
				"first-peak-MB": medians[6],
			})
		})
	}
}

// BenchmarkLargeStore times the commands that read the run store. All requests are
// within the default 30 days, in sessions of 5 runs with 10 requests each, over 37 projects.
func BenchmarkLargeStore(b *testing.B) {
	const requestsPerSession, sessionsPerRead = 50, 2000
	for _, requestCount := range []int{100_000, 1_000_000} {
		b.Run(fmt.Sprint(requestCount, " requests"), func(b *testing.B) {
			home, stateDirectory, sessionCount := b.TempDir(), b.TempDir(), requestCount/requestsPerSession
			interval, firstStart := 29*24*time.Hour/time.Duration(sessionCount), time.Now().AddDate(0, 0, -29)
			var expected tokenTotals
			for index := range sessionCount {
				start := firstStart.Add(interval * time.Duration(index))
				sessionShape{index: index, start: start, runCount: 5, requestsPerRun: 10}.writePi(b, home, &expected)
				if (index+1)%sessionsPerRead == 0 {
					assertUsageTotals(b, home, stateDirectory, expected)
					testutil.RequireNoError(b, os.RemoveAll(filepath.Join(home, ".pi")))
				}
			}
			figures := map[string]float64{}
			for unit, args := range map[string][]string{
				"usage-ms": {"usage"}, "by-model-project-ms": {"usage", "--by=model,project"},
				"by-session-ms": {"usage", "--by=session"}, "by-tool-ms": {"usage", "--by=tool"},
				"status-ms": {"status"}, "show-list-ms": {"show", "--list"},
			} {
				figures[unit] = compare(7, func() float64 { return wallMs(b, newLocalCommand(b, home, stateDirectory, args...)) })[0]
			}
			newRun := func(stateDirectory string) *exec.Cmd {
				return newLocalCommand(b, home, stateDirectory, "run", "--", "cat", testutil.GetRepositoryPath("bench/testdata/two-turn-run.jsonl"))
			}
			emptyDirectory := b.TempDir()
			runTimes := compare(15, func() float64 { return wallMs(b, newRun(emptyDirectory)) }, func() float64 { return wallMs(b, newRun(stateDirectory)) })
			figures["run-ms-over-empty-store"] = runTimes[1] - runTimes[0]
			info, err := os.Stat(filepath.Join(stateDirectory, "runs.db"))
			testutil.RequireNoError(b, err)
			figures["store-MB"] = float64(info.Size()) / (1 << 20)
			report(b, figures)
		})
	}
}
