package extension

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/agentotel/agentotel/e2e/harness"
	"github.com/agentotel/agentotel/e2e/pidriver"
	"github.com/agentotel/agentotel/internal/testutil"
)

// newFailureScenario has a retry, parallel calls, a failed call and an invented tool.
func newFailureScenario(version string) pidriver.Config {
	return pidriver.Config{Version: version, Files: map[string]string{"a.txt": "CANARY in a file"}, Steps: steps{
		{Status: 503, Error: "CANARY from the provider"},
		{Thinking: "CANARY thought", Tools: calls{pidriver.Read("a.txt"), pidriver.Bash("echo CANARY; exit 3"), {Name: "CANARY_tool"}}},
		{Text: "CANARY reply. Done."},
	}}
}

// formatStreamSpanTree is what the stream gives, without the extension.
func formatStreamSpanTree(t *testing.T, config pidriver.Config, args string) string {
	f := newFixture(t, config)
	f.runShell(t, "agentotel run -- pi --mode json "+args)
	return formatSpanTree(f.waitForBridgeExit(t))
}

func TestExtensionMatchesStreamInEveryMode(t *testing.T) {
	runForEachVersion(t, func(t *testing.T, version string) {
		expected := formatStreamSpanTree(t, newFailureScenario(version), "Go")
		for mode, run := range map[string]func(*testing.T, *cliFixture){
			"print": func(t *testing.T, f *cliFixture) { f.runShell(t, "pi -p CANARY") },
			"json":  func(t *testing.T, f *cliFixture) { f.runShell(t, "pi --mode json Go") },
			"rpc": func(t *testing.T, f *cliFixture) {
				pi := f.startRPC(t, "pi --mode rpc")
				pi.sendCommand(promptCommand, `"stopReason":"stop"`)
				pi.sendCommand("", map[bool]string{true: "agent_end", false: "agent_settled"}[version == pidriver.Oldest])
				pi.close()
			},
			"tui": func(t *testing.T, f *cliFixture) {
				pi := f.startTUI(t, "pi")
				pi.enterLine("Go on", "Done.")
				testutil.WaitUntil(t, "the run", func() bool { return len(f.backend.All().Named("invoke_agent")) == 1 })
				pi.enterLine("/otel", "trace "+f.backend.All()[0].Trace)
				pi.waitForText("spans delivered")
				pi.quit()
			},
		} {
			t.Run(mode, func(t *testing.T) {
				f := newInstalledFixture(t, newFailureScenario(version))
				run(t, f)
				spans := f.waitForBridgeExit(t)
				if actual := formatSpanTree(spans); actual != expected {
					t.Errorf("the extension gave\n%s\n\nand the stream\n%s", actual, expected)
				}
				spans.CheckTree(t)
				f.assertTokens(t, spans)
				if retries := f.backend.SumMetric("agent.retries"); retries != 1 || f.backend.ReceivedText("CANARY") {
					t.Errorf("%v retries, canary sent: %v", retries, f.backend.ReceivedText("CANARY"))
				}
				if spans.One(t, "invoke_agent").Attr["gen_ai.conversation.id"] == nil {
					t.Error("the run has no session id")
				}
			})
		}
	})
}

func TestEachReplyHasTheTimeOfItsFirstChunk(t *testing.T) {
	runForEachVersion(t, func(t *testing.T, version string) {
		slow := pidriver.Step{Wait: 200 * time.Millisecond, Text: strings.Repeat("word ", 100), Tools: calls{pidriver.Bash("true")}}
		f := newInstalledFixture(t, pidriver.Config{Version: version, Steps: steps{slow, slow, {Wait: slow.Wait, Text: finalStep.Text}}})
		f.runShell(t, "pi -p Go")
		timed := 0
		for _, span := range f.waitForBridgeExit(t) {
			if seconds, _ := span.Attr["gen_ai.response.time_to_first_chunk"].(float64); seconds >= slow.Wait.Seconds() {
				timed++
			}
		}
		if timed != 3 {
			t.Errorf("%d of 3 replies have a first chunk after the model's wait", timed)
		}
	})
}

func TestOverflowRecoveryIsOneRunWithACompaction(t *testing.T) {
	config := pidriver.Config{
		Settings: map[string]any{"compaction": map[string]any{"keepRecentTokens": 10}},
		Steps: steps{
			{Tools: calls{pidriver.Bash("seq 500")}}, {Tools: calls{pidriver.Bash("seq 500")}},
			{Status: 400, Error: "This model's maximum context length is 32000 tokens"}, finalStep,
		},
	}
	f := newInstalledFixture(t, config)
	f.runShell(t, "pi -p Go")
	spans := f.waitForBridgeExit(t)
	spans.One(t, "compaction")
	f.assertTokens(t, spans)
	if actual, expected := formatSpanTree(spans), formatStreamSpanTree(t, config, "Go"); actual != expected {
		t.Errorf("the extension gave\n%s\n\nand the stream\n%s", actual, expected)
	}
}

func TestALongBackoffKeepsOneRunWithoutAgentSettled(t *testing.T) {
	f := newInstalledFixture(t, pidriver.Config{
		Version: pidriver.Oldest, Steps: steps{{Status: 503}, finalStep},
		Settings: map[string]any{"retry": map[string]any{"baseDelayMs": 2500, "provider": map[string]any{"maxRetries": 0}}},
	})
	f.runShell(t, "pi -p Go")
	if run := f.waitForBridgeExit(t).One(t, "invoke_agent"); run.Attr["agent.outcome"] != "ok" || f.backend.SumMetric("agent.retries") != 1 {
		t.Errorf("%v", run.Attr)
	}
}

func TestRunFlagsOverrideBridgeSettings(t *testing.T) {
	f := newFixture(t, pidriver.Config{Steps: steps{finalStep}})
	harness.WriteFile(t, filepath.Join(f.Home, ".config", "agentotel", "config.toml"), "capture = 'prompts'\ncapture-until = '2100-01-01'\n")
	f.runShell(t, "AGENTOTEL_ENDPOINT=127.0.0.1:1 AGENTOTEL_HEADERS=key=other agentotel run --capture= --endpoint "+f.backend.Addr+" -- pi -p CANARY")
	f.waitForBridgeExit(t).One(t, "invoke_agent")
	if key := f.backend.Requests("traces")[0].Header.Get("key"); key != "" || f.backend.ReceivedText("CANARY") {
		t.Errorf("the other endpoint's key: %q; prompt sent: %v", key, f.backend.ReceivedText("CANARY"))
	}
}

func TestRunsSecretsReachSubAgentsButNotTheModel(t *testing.T) {
	for _, mode := range []string{"-p", "--mode json"} {
		t.Run(mode, func(t *testing.T) {
			f := newInstalledFixture(t, pidriver.Config{Steps: steps{{Tools: calls{pidriver.Bash("env; pi -p Child")}}, finalStep, finalStep}})
			f.runShell(t, "agentotel run --headers key=CANARY --hash-key CANARY --capture-scrub CANARY -- pi "+mode+" Go")
			if runs := f.waitForBridgeExit(t).Named("invoke_agent"); len(runs) != 2 {
				t.Errorf("%d runs", len(runs))
			}
			for _, request := range f.backend.Requests("traces") {
				if key := request.Header.Get("key"); key != "CANARY" {
					t.Errorf("a request has the key %q", key)
				}
			}
			if body := string(f.Requests()[2].Body); !strings.Contains(body, "AGENTOTEL_HEADERS=") || strings.Contains(body, "CANARY") {
				t.Errorf("the model saw a secret, or no environment: %s", body)
			}
			f.runShell(t, `! ls "$TMPDIR" | grep agentotel`)
		})
	}
}

func TestIdlePiStartsBridgeOnlyForReport(t *testing.T) {
	f := newInstalledFixture(t, pidriver.Config{})
	pi := f.startRPC(t, "pi --mode rpc")
	if pi.sendCommand(`{"type":"new_session"}`, `"command":"new_session"`); len(f.listBridges()) != 0 {
		t.Error("there is a bridge")
	}
	pi.close()
	f.runShell(t, "AGENTOTEL_REPORT=report.json pi --mode rpc")
	if f.waitForBridgeExit(t); f.readReport(t).Spans.Ended != 0 {
		t.Errorf("%+v", f.readReport(t))
	}
}

func TestACompactionBeforeAnyPromptIsTraced(t *testing.T) {
	f := newInstalledFixture(t, pidriver.Config{
		Settings: map[string]any{"compaction": map[string]any{"keepRecentTokens": 10}},
		Steps:    steps{{Tools: calls{pidriver.Bash("seq 500")}}, {Tools: calls{pidriver.Bash("seq 500")}}, finalStep},
	})
	f.runShell(t, "pi -p Go")
	pi := f.startRPC(t, "pi --mode rpc --continue")
	pi.sendCommand(`{"type":"compact"}`, `"command":"compact"`)
	pi.close()
	spans := f.waitForBridgeExit(t)
	f.assertTokens(t, spans)
	if actual, expected := spans.One(t, "compaction").Attr["gen_ai.conversation.id"], spans.One(t, "invoke_agent").Attr["gen_ai.conversation.id"]; actual != expected {
		t.Errorf("the compaction's session is %v, expected %v", actual, expected)
	}
}

func TestToolAbortEmitsNoRequestSpan(t *testing.T) {
	runForEachVersion(t, func(t *testing.T, version string) {
		f := newInstalledFixture(t, pidriver.Config{Version: version, Steps: steps{{Tools: calls{pidriver.Bash("echo started; sleep 60")}}}})
		pi := f.startRPC(t, "pi --mode rpc")
		pi.sendCommand(promptCommand, `"text":"started`)
		pi.sendCommand(`{"type":"abort"}`, `"command":"abort"`)
		pi.close()
		spans := f.waitForBridgeExit(t)
		spans.One(t, "chat")
		if outcome := spans.One(t, "invoke_agent").Attr["agent.outcome"]; outcome != "cancelled" {
			t.Errorf("the run is %v", outcome)
		}
	})
}

func TestARunIsRecordedOnce(t *testing.T) {
	const flags = " --report report.json --service outer "
	for name, script := range map[string]string{
		"run json":    "agentotel run" + flags + "-- pi --mode json Go",
		"run wrapper": "agentotel run" + flags + "-- sh -c 'pi --mode json Go | cat'",
		"pipe":        "pi --mode json Go | agentotel pipe" + flags,
		"run print":   "agentotel run" + flags + "-- pi -p Go",
		"run rpc":     "agentotel run" + flags + "-- pi --mode rpc",
		"pipe rpc":    "pi --mode rpc | agentotel pipe" + flags,
	} {
		t.Run(name, func(t *testing.T) {
			f := newInstalledFixture(t, pidriver.Config{Steps: steps{
				{Tools: calls{pidriver.Bash("echo $TRACEPARENT > parent"), pidriver.Bash("pi -p Child; cat report.json > early; true")}},
				finalStep, finalStep,
			}})
			if strings.HasSuffix(name, "rpc") {
				pi := f.startRPC(t, script)
				pi.sendCommand(promptCommand, "agent_settled")
				pi.close()
			} else {
				f.runShell(t, script)
			}
			report := f.readReport(t)
			spans := f.waitForBridgeExit(t)
			spans.CheckTree(t)
			f.assertTokens(t, spans)
			if nested := spans.Named("invoke_agent").Values("agent.run.nested"); len(spans) != 10 || strings.Count(nested, "true") != 1 {
				t.Errorf("runs nested: %s\n%s", nested, formatSpanTree(spans))
			}
			expectedCount := 10 // run merges the sub-agent's report into its own
			if strings.HasPrefix(name, "pipe") {
				expectedCount = 7
			}
			if report.Spans.Delivered != expectedCount || report != f.readReport(t) || harness.ReadFile(t, filepath.Join(f.Work, "early")) != "" {
				t.Errorf("expected one report, written at exit, with %d spans: %+v", expectedCount, report)
			}
			f.assertTraceparent(t, spans, "parent", "call_1_0", "01")
		})
	}
}

func TestRunIntoPipeRecordsOnce(t *testing.T) {
	for _, setUp := range []string{"true", "agentotel install pi"} {
		f := newFixture(t, pidriver.Config{Steps: steps{{Tools: calls{pidriver.Bash("true")}}, finalStep}})
		f.runShell(t, setUp+" && agentotel run -- pi --mode json Go | agentotel pipe")
		spans := f.waitForBridgeExit(t)
		spans.One(t, "invoke_agent")
		f.assertTokens(t, spans)
	}
}

func TestASavedStreamIsStillTraced(t *testing.T) {
	f := newInstalledFixture(t, pidriver.Config{Steps: steps{finalStep}})
	f.runShell(t, "pi --mode json Go > saved")
	f.waitForBridgeExit(t)
	f.runShell(t, `cat saved | agentotel pipe; ! ls "$TMPDIR" | grep agentotel`)
	if runs := f.waitForBridgeExit(t).Named("invoke_agent"); len(runs) != 2 {
		t.Errorf("%d runs", len(runs))
	}
}

func TestPipeSkipsSessionClaimedByExtension(t *testing.T) {
	f := newInstalledFixture(t, pidriver.Config{Steps: steps{{Tools: calls{pidriver.Bash("until test -s seen; do sleep 0.1; done; sleep 0.3")}}, finalStep}})
	result := f.runShell(t, `pi --mode json Go | { until ls "$TMPDIR"/*.kept >/dev/null 2>&1; do sleep 0.1; done; agentotel pipe > seen; }`)
	f.waitForBridgeExit(t).One(t, "invoke_agent")
	if !strings.Contains(result.Stderr, "already tracing") {
		t.Errorf("stderr: %s", result.Stderr)
	}
}

func TestRunLoadsTheExtensionIntoTheTerminalUI(t *testing.T) {
	for name, start := range map[string]func(testing.TB, pidriver.Config) *cliFixture{"not installed": newFixture, "installed too": newInstalledFixture} {
		t.Run(name, func(t *testing.T) {
			f := start(t, pidriver.Config{Steps: steps{finalStep}})
			pi := f.startTUI(t, "agentotel run --report report.json -- pi")
			pi.enterLine("Go on", "Done.")
			testutil.WaitUntil(t, "the run", func() bool { return len(f.backend.All()) == 3 })
			pi.enterLine("/otel", "last run ok")
			pi.quit()
			if report := f.readReport(t); report.Spans.Delivered != 3 || report.Input.Unknown+report.Input.Malformed != 0 || len(f.waitForBridgeExit(t)) != 3 {
				t.Errorf("%+v", report)
			}
		})
	}
}

func TestSessionChangesKeepOneProcessAndTheRightID(t *testing.T) {
	runForEachVersion(t, func(t *testing.T, version string) {
		var script steps
		for _, reply := range []string{"reply-1", "reply-2", "reply-3", "reply-4", "reply-5"} {
			script = append(script, pidriver.Step{Text: reply})
		}
		f := newInstalledFixture(t, pidriver.Config{Version: version, Steps: script})
		pi := f.startTUI(t, "pi")
		pi.enterLine("first prompt", "reply-1")
		pi.enterLine("/reload", "Reloaded")
		pi.enterLine("second prompt", "reply-2")
		pi.enterLine("/new", "New session")
		pi.enterLine("third prompt", "reply-3")
		pi.enterLine("/resume", "first prompt")
		pi.runTmux("send-keys", "Down", "Enter")
		pi.waitForText("Resumed session")
		pi.enterLine("fourth prompt", "reply-4")
		pi.enterLine("/fork", "Message 3 of 3")
		pi.runTmux("send-keys", "Enter")
		pi.waitForText("Forked")
		pi.enterLine(" again", "reply-5")
		if listBridges := f.listBridges(); len(listBridges) != 1 {
			t.Errorf("bridges: %v", listBridges)
		}
		pi.quit()

		// Session files sort by their time of creation.
		files, _ := filepath.Glob(filepath.Join(f.AgentDir, "sessions", "*", "*.jsonl"))
		if len(files) != 3 {
			t.Fatalf("session files: %v", files)
		}
		var expected []string
		for _, i := range []int{0, 0, 1, 0, 2} {
			_, id, _ := strings.Cut(strings.TrimSuffix(filepath.Base(files[i]), ".jsonl"), "_")
			expected = append(expected, id)
		}
		if actual := f.waitForBridgeExit(t).Named("invoke_agent").Values("gen_ai.conversation.id"); actual != strings.Join(expected, " ") {
			t.Errorf("sessions %s, expected %s", actual, expected)
		}
	})
}

func TestTextReachesBridgeOnlyWhenCaptured(t *testing.T) {
	for kinds, expected := range map[string][]string{
		"":                                    nil,
		"prompts,errors":                      {"CANARY prompt", "CANARY from the provider"},
		"replies,tool-arguments,tool-results": {"CANARY reply", "echo CANARY", "CANARY in a file"},
	} {
		t.Run(kinds, func(t *testing.T) {
			f := newInstalledFixture(t, newFailureScenario(""))
			bridgeInput := f.tapBridge(t)
			f.Setenv("AGENTOTEL_CAPTURE", kinds)
			f.Setenv("AGENTOTEL_CAPTURE_UNTIL", "2100-01-01")
			f.Setenv("SOME_TOKEN", "hunter2hunter2")
			f.runShell(t, "pi -p 'CANARY prompt hunter2hunter2'")
			f.waitForBridgeExit(t)
			for _, text := range []string{
				"CANARY prompt", "CANARY from the provider", "CANARY reply", "echo CANARY", "CANARY in a file", "CANARY thought", f.Work,
			} {
				isExpected, lines := strings.Contains(strings.Join(expected, "|"), text), strings.ToLower(harness.ReadFile(t, bridgeInput))
				if bridgeInput := strings.Contains(lines, strings.ToLower(text)); bridgeInput != isExpected || f.backend.ReceivedText(text) != isExpected {
					t.Errorf("%q crossed: %v, was sent: %v", text, bridgeInput, f.backend.ReceivedText(text))
				}
			}
			if f.backend.ReceivedText("hunter2") {
				t.Error("the secret was sent")
			}
		})
	}
}

// tapBridge copies what the bridge reads to the file that it returns.
func (f *cliFixture) tapBridge(t *testing.T) string {
	tap := filepath.Join(t.TempDir(), "tap")
	harness.WriteFile(t, tap, "#!/bin/sh\ntee \"${TAP:-$0.lines}\" | agentotel \"$@\"\n")
	f.runShell(t, "chmod +x '"+tap+"'")
	f.Setenv("AGENTOTEL_BIN", tap)
	return tap + ".lines"
}
