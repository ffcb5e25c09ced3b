//go:build unix

package main_test

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/agentotel/agentotel/cmd/agentotel/internal/store"
	"github.com/agentotel/agentotel/internal/otlptest"
	"github.com/agentotel/agentotel/internal/testutil"
)

// accountingScenario does what users and their agents do, in a random order, and keeps the true bill.
type accountingScenario struct {
	*cliFixture
	random   *rand.Rand
	sessions []*generatedSession
	runs     []piRun
	token    int
	// killedRuns names the runs whose tracer was killed, which can lose an acknowledgement.
	killedRuns []string
}

// generatedSession is a session file, and the lines of its last run that the agent has yet to write.
type generatedSession struct {
	id             string
	lines, pending []string
}

// AGENTOTEL_TEST_SEEDS sets the number of scenarios.
func TestEveryRequestCountsOnceUnderRandomFaults(t *testing.T) {
	seedCount, _ := strconv.Atoi(os.Getenv("AGENTOTEL_TEST_SEEDS"))
	for seed := range uint64(max(seedCount, 6)) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			s := &accountingScenario{cliFixture: newCLIFixture(t, otlptest.Config{Protocol: otlptest.HTTP}), random: rand.New(rand.NewPCG(seed, 15))}
			s.cliFixture = s.withVariables("AGENTOTEL_DEADLINE=20s", "AGENTOTEL_HEADERS_FILE="+s.writeFile("headers", nil))
			s.changeToken()
			s.sessions = []*generatedSession{{id: "00"}, {id: "01"}}
			steps := []func(){
				s.traceRun, s.traceRun, s.traceRunUntilKilled, s.startUntracedRun, s.startUntracedRun, s.growSession,
				s.forkSession, s.importWithFault, s.importWithFault, s.changeToken, func() { s.getUsageTotal() },
			}
			for range 20 {
				steps[s.random.IntN(len(steps))]()
			}
			for _, session := range s.sessions {
				s.appendLines(session, len(session.pending))
			}
			s.setFault(0)
			s.runImport()
			s.runSuccessfully(nil, "flush")
			testutil.AssertEqual(t, "spans of a repeated import", s.runImport().Spans.Ended, 0)
			s.assertExactBill()
		})
	}
}

// setFault makes the backend refuse spans with status, and accept only the current token.
func (s *accountingScenario) setFault(status int) {
	token := strconv.Itoa(s.token)
	s.backend.SetReply(func(request otlptest.Request) otlptest.Reply {
		if request.Header.Get("authorization") != token {
			return otlptest.Reply{Status: http.StatusUnauthorized}
		} else if request.Signal == "traces" {
			return otlptest.Reply{Status: status}
		}
		return otlptest.Reply{}
	})
}

func (s *accountingScenario) setRandomFault() {
	s.setFault([]int{0, 0, 0, http.StatusBadRequest, http.StatusUnauthorized, http.StatusServiceUnavailable}[s.random.IntN(6)])
}

func (s *accountingScenario) changeToken() {
	s.token++
	s.writeFile("headers", []byte(fmt.Sprint("authorization=", s.token)))
}

func (s *accountingScenario) pickSession() *generatedSession {
	return s.sessions[s.random.IntN(len(s.sessions))]
}

func (s *accountingScenario) appendLines(session *generatedSession, lineCount int) {
	session.lines, session.pending = append(session.lines, session.pending[:lineCount]...), session.pending[lineCount:]
	s.writeFile(piSessionDirectory+session.id+".jsonl", []byte(formatPiHeader(session.id, "demo")+strings.Join(session.lines, "")))
}

// startRun finishes a session's last run, and adds one that is not written yet.
func (s *accountingScenario) startRun() (*generatedSession, piRun) {
	session := s.pickSession()
	s.appendLines(session, len(session.pending))
	run := piRun{name: fmt.Sprint("r", len(s.runs)), start: time.Unix(1.7e9+600*int64(len(s.runs)), 0), requestCount: 1 + s.random.IntN(4), model: "m"}
	s.runs, session.pending = append(s.runs, run), run.listEntries()
	return session, run
}

func (s *accountingScenario) startUntracedRun() {
	session, _ := s.startRun()
	s.appendLines(session, s.random.IntN(len(session.pending)+1))
}

func (s *accountingScenario) growSession() {
	session := s.pickSession()
	s.appendLines(session, s.random.IntN(len(session.pending)+1))
}

// forkSession copies a session up to any line, into a file that is read before or after the original.
func (s *accountingScenario) forkSession() {
	lines := s.pickSession().lines
	fork := &generatedSession{id: []string{"!", "z"}[s.random.IntN(2)] + strconv.Itoa(len(s.sessions))}
	fork.lines, s.sessions = slices.Clone(lines[:s.random.IntN(len(lines)+1)]), append(s.sessions, fork)
	s.appendLines(fork, 0)
}

func (s *accountingScenario) traceRun() {
	session, run := s.startRun()
	s.appendLines(session, len(session.pending))
	if s.random.IntN(3) == 0 {
		s.getUsageTotal() // the store has the file's version first
	}
	s.setRandomFault()
	s.runSuccessfully([]byte(formatPiHeader(session.id, "demo")+run.formatStream(0)), "pipe", fmt.Sprint("--spool=", s.random.IntN(2) == 0))
}

// traceRunUntilKilled kills the tracer in mid-run, before or after its first span has arrived. The agent goes on.
func (s *accountingScenario) traceRunUntilKilled() {
	session, run := s.startRun()
	messageCount := 2 * (1 + s.random.IntN(run.requestCount))
	s.appendLines(session, messageCount)
	s.setFault(0)
	command := s.newCommand("pipe", "--spool=false")
	stdin, _, _ := startCommand(s.t, command)
	_, err := io.WriteString(stdin, formatPiHeader(session.id, "demo")+run.formatStream(messageCount))
	testutil.RequireNoError(s.t, err)
	testutil.WaitUntil(s.t, "the run is stored", func() bool {
		return slices.ContainsFunc(s.listStoredRuns(store.Filter{}), func(stored store.Run) bool { return stored.PID == command.Process.Pid })
	})
	if s.random.IntN(2) == 0 {
		testutil.WaitUntil(s.t, "the first request's span", func() bool { return s.backend.ReceivedText(run.getResponseID(0)) })
	}
	testutil.RequireNoError(s.t, command.Process.Kill())
	waitForExit(command)
	s.killedRuns = append(s.killedRuns, run.name)
}

func (s *accountingScenario) importWithFault() {
	status := []int{0, 0, http.StatusBadRequest, http.StatusServiceUnavailable}[s.random.IntN(4)]
	if s.setFault(status); status == http.StatusServiceUnavailable {
		s.run(nil, "import", "--wait=50ms")
	} else {
		s.run(nil, "import")
	}
}

func (s *accountingScenario) assertExactBill() {
	spans, requestCount := s.backend.All(), 0
	distinct := getDistinctSpans(spans)
	for _, run := range s.runs {
		var requests otlptest.Spans
		for i := range run.requestCount {
			id := run.getResponseID(i)
			requests = append(requests, distinct.With("gen_ai.response.id", id)...)
			testutil.AssertEqual(s.t, "distinct spans of "+id, len(distinct.With("gen_ai.response.id", id)), 1)
			if !slices.Contains(s.killedRuns, run.name) {
				testutil.AssertEqual(s.t, "received spans of "+id, len(spans.With("gen_ai.response.id", id)), 1)
			}
		}
		testutil.AssertEqual(s.t, "traces of "+run.name, countTraces(requests), 1)
		requestCount += run.requestCount
	}
	distinct.CheckTree(s.t)
	testutil.AssertEqual(s.t, "run, turn and tool spans",
		[3]int{len(distinct.Named("invoke_agent")), len(distinct.Named("turn")), len(distinct.Named("execute_tool"))},
		[3]int{len(s.runs), requestCount, requestCount - len(s.runs)})
	testutil.AssertEqual(s.t, "outcomes other than ok", len(distinct.Named("invoke_agent"))-len(distinct.With("agent.run.outcome", "ok")), 0)
	count := int64(requestCount)
	testutil.AssertEqual(s.t, "usage", s.getUsageTotal(), store.Totals{
		Runs: int64(len(s.runs)), Requests: count, InputTokens: 100 * count, OutputTokens: 10 * count, CacheReadTokens: 40 * count, CostUSD: 0.01 * float64(count),
	})
}
