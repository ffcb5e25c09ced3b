package extension

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/agentotel/agentotel/e2e/harness"
	"github.com/agentotel/agentotel/e2e/pidriver"
	"github.com/agentotel/agentotel/internal/otlptest"
	"github.com/agentotel/agentotel/internal/testutil"
)

func assertSingleNotice(t *testing.T, output, text string) {
	t.Helper()
	if strings.Count(output, "agentotel: ") != 1 || !strings.Contains(output, text) {
		t.Errorf("expected one notice with %q in:\n%s", text, output[max(0, len(output)-2000):])
	}
}

func TestPiContinuesWithoutProgram(t *testing.T) {
	runForEachVersion(t, func(t *testing.T, version string) {
		f := newInstalledFixture(t, pidriver.Config{Version: version, Steps: steps{{Tools: calls{pidriver.Bash("true")}}, finalStep}})
		result := f.runShell(t, "AGENTOTEL_BIN=/no/such/agentotel pi -p Go")
		if assertSingleNotice(t, result.Stderr, "cannot start /no/such/agentotel"); result.Stdout != "Done.\n" {
			t.Errorf("stdout: %q", result.Stdout)
		}
	})
}

// signalBridge waits until the bridge is serving.
func (f *cliFixture) signalBridge(t *testing.T, pi *rpcClient, signal syscall.Signal) (pid int) {
	t.Helper()
	pi.sendCommand(`{"type":"prompt","message":"/otel"}`, "no run has ended")
	pi.output.Reset()
	pid = f.listBridges()[0]
	if err := syscall.Kill(pid, signal); err != nil {
		t.Fatal(err)
	}
	return pid
}

func TestPiContinuesAfterBridgeCrash(t *testing.T) {
	f := newInstalledFixture(t, pidriver.Config{Steps: steps{{Tools: calls{pidriver.Bash("true")}}, finalStep}})
	pi := f.startRPC(t, "pi --mode rpc 2>&1")
	f.signalBridge(t, pi, syscall.SIGKILL)
	pi.sendCommand(promptCommand, "agent_settled")
	pi.close()
	assertSingleNotice(t, pi.output.String(), "ended (SIGKILL)")
}

func TestPiFinishesWhileTheBridgeIsStopped(t *testing.T) {
	for _, resume := range []string{"before pi exits", "after pi exits"} {
		t.Run(resume, func(t *testing.T) {
			var reads calls
			for range 150 { // with capture, these are more than the pipe and the queue hold
				reads = append(reads, pidriver.Read("big.txt"))
			}
			f := newInstalledFixture(t, pidriver.Config{
				Files: map[string]string{"big.txt": strings.Repeat(strings.Repeat("word ", 20)+"\n", 450)},
				Steps: steps{{Tools: reads}, finalStep}, Settings: map[string]any{"compaction": map[string]any{"enabled": false}},
			})
			pi := f.startRPC(t, "AGENTOTEL_CAPTURE=tool-results AGENTOTEL_CAPTURE_SIZE=1 AGENTOTEL_CAPTURE_UNTIL=2100-01-01 AGENTOTEL_REPORT=report.json pi --mode rpc 2>&1")
			pid := f.signalBridge(t, pi, syscall.SIGSTOP)
			defer func() { _ = syscall.Kill(pid, syscall.SIGCONT) }()
			pi.sendCommand(promptCommand, "agent_settled")
			if resume == "after pi exits" {
				pi.close()
			}
			assertSingleNotice(t, pi.output.String(), "events are being dropped")
			_ = syscall.Kill(pid, syscall.SIGCONT)
			if resume == "before pi exits" {
				testutil.WaitUntil(t, "the queue to drain", func() bool { return len(f.backend.All()) > 80 })
				pi.close()
			}
			spans := f.waitForBridgeExit(t)
			spans.CheckTree(t)
			spans.One(t, "invoke_agent")
			// Three events for each call and four for each turn; the session, two first messages, and the run's start and two ends.
			if in := f.readReport(t).Input; in.Dropped == 0 || in.Lines+in.Dropped != 3*len(reads)+4*2+6 {
				t.Errorf("not every event was read or counted as dropped: %+v", in)
			}
			f.runShell(t, `! ls "$TMPDIR" | grep agentotel`)
		})
	}
}

func TestARunIsDeliveredWhenPiIsKilled(t *testing.T) {
	for name, signal := range map[string]syscall.Signal{"kill": syscall.SIGKILL, "ctrl-c": syscall.SIGINT, "term": syscall.SIGTERM} {
		t.Run(name, func(t *testing.T) {
			f := newInstalledFixture(t, pidriver.Config{Steps: steps{
				{Tools: calls{pidriver.Bash("true")}},
				{Tools: calls{pidriver.Bash("touch started; while kill -0 $PPID; do sleep 0.1; done")}},
			}})
			pi := f.Command(t, "pi", "-p", "Go")
			if err := pi.Start(); err != nil {
				t.Fatal(err)
			}
			harness.WaitUntil(t, func() error { _, err := os.Stat(filepath.Join(f.Work, "started")); return err })
			testutil.WaitUntil(t, "the first turn", func() bool { return len(f.backend.All()) > 0 })
			_ = syscall.Kill(-pi.Process.Pid, signal) // the whole group, as a terminal does
			_ = pi.Wait()
			spans := f.waitForBridgeExit(t)
			spans.CheckTree(t)
			f.assertTokens(t, spans)
			expected := "ok incomplete incomplete"
			if signal == syscall.SIGTERM { // pi aborts the run before it goes
				expected = "ok error cancelled"
			}
			if actual := spans.Named("execute_tool").Values("agent.outcome") + " " + spans.Named("invoke_agent").Values("agent.outcome"); actual != expected {
				t.Errorf("the calls and the run: %s", actual)
			}
		})
	}
}

func TestKillDirectlyAfterRequestLosesNoUsage(t *testing.T) {
	f := newInstalledFixture(t, pidriver.Config{Steps: steps{{Tools: calls{pidriver.Read("a.txt")}}}})
	f.addExtension(t, "kill")
	pi := f.startRPC(t, "pi --mode rpc --no-session")
	pi.sendCommand(`{"type":"prompt","message":"/otel"}`, "spans delivered") // the bridge has then started
	pi.sendCommand(promptCommand, "")
	_, _ = io.Copy(io.Discard, pi.out)
	_ = pi.cmd.Wait()
	assertTotals(t, "spans", sumSpans(f.waitForBridgeExit(t)), f.getBill())
	assertTotals(t, "usage", f.readUsage(t), f.getBill())
	testutil.AssertEqual(t, "requests", len(f.Requests()), 1)
}

func TestPiExitsWhileBackendHangs(t *testing.T) {
	f := newInstalledFixture(t, pidriver.Config{Steps: steps{{Text: "Done.", Wait: time.Second}}, Loop: true})
	f.backend.SetReply(func(otlptest.Request) otlptest.Reply { return otlptest.Reply{Hang: true} })
	result := f.runShell(t, "AGENTOTEL_DEADLINE=3s AGENTOTEL_REPORT=report.json pi -p Go")
	if testutil.AssertEqual(t, "stderr", result.Stderr, ""); len(f.listBridges()) != 1 {
		t.Error("pi, or a reader of its output, waited for the bridge")
	}
	if f.waitForBridgeExit(t); f.readReport(t).Spans.Spooled != 3 {
		t.Errorf("%+v", f.readReport(t))
	}
	if result = f.runShell(t, "agentotel run --deadline 500ms -- pi -p Go"); !strings.Contains(result.Stderr, "0 of 3 spans delivered, 3 spooled") {
		t.Errorf("stderr under run: %s", result.Stderr)
	}
}

func TestUninstallEndsTracing(t *testing.T) {
	f := newInstalledFixture(t, pidriver.Config{Steps: steps{finalStep}})
	if f.runShell(t, "agentotel uninstall pi && pi -p Go"); len(f.waitForBridgeExit(t)) != 0 {
		t.Error("the run was traced")
	}
}
