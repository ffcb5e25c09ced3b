//go:build unix

package main_test

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/agentotel/agentotel/cmd/agentotel/internal/store"
	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/internal/testutil"
)

func TestConcurrentProcessesLoseNoFinishedRun(t *testing.T) {
	const processCount, runsPerProcess, killInterval = 50, 4, 5
	u := newHealthyFixture(t)
	var exiting sync.WaitGroup
	var victims []*exec.Cmd
	for process := range processCount {
		stream := formatPiHeader(fmt.Sprint("s", process), "demo")
		for i := range runsPerProcess {
			stream += piRun{name: fmt.Sprint(process, "-", i), start: time.Now(), requestCount: 2}.formatStream(0)
		}
		command := u.newCommand("pipe", "--export=false", "--history=false")
		stdin, _, _ := startCommand(t, command)
		if process%killInterval != 0 {
			exiting.Go(func() {
				_, _ = io.WriteString(stdin, stream)
				_ = stdin.Close()
				testutil.AssertEqual(t, "exit status", waitForExit(command), 0)
			})
			continue
		}
		_, _ = io.WriteString(stdin, stream+piRun{name: fmt.Sprint(process, "-open"), start: time.Now(), requestCount: 2}.formatStream(2))
		victims = append(victims, command)
	}
	// Each is killed as soon as its last run is open, while others write.
	for i, command := range victims {
		testutil.WaitUntil(t, "an open run after the finished ones", func() bool {
			return len(u.listStoredRuns(store.Filter{SessionID: fmt.Sprint("s", i*killInterval)})) > runsPerProcess
		})
		testutil.RequireNoError(t, command.Process.Kill())
		waitForExit(command)
	}
	exiting.Wait()
	count := func(outcome event.Outcome) int {
		return len(u.listStoredRuns(store.Filter{Ended: true, Outcomes: []event.Outcome{outcome}}))
	}
	testutil.AssertEqual(t, "finished and killed runs", [2]int{count(event.OK), count(event.Incomplete)}, [2]int{processCount * runsPerProcess, len(victims)})
	testutil.AssertEqual(t, "requests in usage", u.getUsageTotal().Requests, int64(2*processCount*runsPerProcess+len(victims)))
}

func TestOpenRunIsStoredWithItsStep(t *testing.T) {
	u, run := newHealthyFixture(t), piRun{name: "a", start: time.Now(), requestCount: 2}
	command := u.newCommand("pipe")
	stdin, _, _ := startCommand(t, command)
	_, _ = io.WriteString(stdin, formatPiHeader("s", "demo")+run.formatStream(2)+`{"type":"tool_execution_start","toolCallId":"call_0","toolName":"bash"}`+"\n")
	testutil.WaitUntil(t, "an open run in its tool call", func() bool {
		runs := u.listStoredRuns(store.Filter{Open: true})
		return len(runs) == 1 && runs[0].Step == "execute_tool bash"
	})
	testutil.AssertEqual(t, "cost so far", u.getUsageTotal().CostUSD, 0.01)
	totals := u.runImport(u.writeFile("s.jsonl", []byte(formatPiHeader("s", "demo")+run.formatEntries())))
	testutil.AssertEqual(t, "imported and deferred runs", [2]int{totals.Runs, totals.InProgress}, [2]int{0, 1})
	_ = stdin.Close()
	waitForExit(command)
	testutil.AssertEqual(t, "open runs after the exit", len(u.listStoredRuns(store.Filter{Open: true})), 0)
}

func TestExportContinuesWhenRunStoreFails(t *testing.T) {
	for name, test := range map[string]struct {
		breakStore      func(*cliFixture, string)
		expectedMessage string
	}{
		"corrupt": {func(u *cliFixture, path string) {
			testutil.RequireNoError(u.t, os.WriteFile(path, bytes.Repeat([]byte("garbage "), 1000), 0o600))
		}, "kept as runs.db.corrupt"},
		"cannot be opened": {func(u *cliFixture, path string) { testutil.RequireNoError(u.t, os.Mkdir(path, 0o700)) }, "1 run not recorded"},
		"locked": {func(u *cliFixture, _ string) {
			locked := make(chan struct{})
			go func() {
				holder := store.New(u.getStateDirectory())
				defer func() { _ = holder.Close() }()
				_ = holder.Update(u.t.Context(), func(*store.Tx) error {
					close(locked)
					<-u.t.Context().Done()
					return u.t.Context().Err()
				})
			}()
			<-locked
		}, "1 run not recorded"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u := newHealthyFixture(t)
			testutil.RequireNoError(t, os.MkdirAll(u.getStateDirectory(), 0o700))
			test.breakStore(u, filepath.Join(u.getStateDirectory(), store.FileName))
			result := u.run(readOneRun(t), "pipe", "--deadline=4s")
			testutil.AssertEqual(t, "status and spans", [2]int{result.status, len(u.backend.Spans())}, [2]int{0, 6})
			testutil.AssertContains(t, result.stderr, test.expectedMessage)
		})
	}
}
