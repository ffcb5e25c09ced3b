package monitor_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/agentotel/agentotel/alert"
	"github.com/agentotel/agentotel/cmd/agentotel/internal/monitor"
	"github.com/agentotel/agentotel/cmd/agentotel/internal/store"
	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/internal/propertytest"
	"github.com/agentotel/agentotel/internal/testutil"
	"github.com/agentotel/agentotel/metrics"
)

func TestReadCreatesNoFile(t *testing.T) {
	config := newConfig(t)
	testutil.AssertEqual(t, "state", readStatus(config).Alert.State, alert.Unknown)
	testutil.AssertEqual(t, "files", len(must(os.ReadDir(config.Dir))), 0)
}

func TestStartRejectsInvalidConfig(t *testing.T) {
	for expected, config := range map[string]monitor.Config{
		"1 to 10000":       {Window: metrics.WindowConfig{Capacity: 10_001}},
		"window age":       {Window: metrics.WindowConfig{MaxAge: -1}},
		"minimum samples":  {Window: lastRun, Rule: alert.Rule{MinSamples: 2}},
		"webhook URL":      {Webhook: "hook"},
		"alertmanager URL": {Alertmanager: "manager"},
		"{trace_id}":       {TraceURL: "http://localhost/"},
	} {
		_, err := monitor.Start(store.New(t.TempDir()), config)
		testutil.AssertContains(t, fmt.Sprint(err), expected)
	}
}

func TestStoredSettingsFillZeroFields(t *testing.T) {
	config := newConfig(t)
	given := config
	given.Window, given.Rule = metrics.WindowConfig{Capacity: 500, MaxAge: time.Hour}, alert.Rule{On: alert.Strict, MinSamples: 50, Threshold: 0.5, Recover: 0.3}
	runProcess(given, slices.Repeat([]event.RunSummary{okRun}, 120)...)
	runProcess(config, okRun)
	status := readStatus(config)
	testutil.AssertEqual(t, "status", []any{status.Window.WindowConfig, status.Alert.Rule, status.Window.Samples}, []any{given.Window, given.Rule, 121})

	// The stored minimum and recovery threshold contradict these, and return to their defaults.
	given.Window, given.Rule = metrics.WindowConfig{Capacity: 10}, alert.Rule{Threshold: 0.1}
	runProcess(given, okRun)
	status = readStatus(config)
	testutil.AssertEqual(t, "status", []any{status.Alert.Rule, status.Window.Samples, status.Window.Evicted},
		[]any{alert.Rule{On: alert.Strict, MinSamples: 10, Threshold: 0.1, Recover: 0.075}, 10, int64(112)})
}

func TestProcessesAgreeWithOneWatcher(t *testing.T) {
	root := t.TempDir()
	runGenerator := rapid.Custom(func(t *rapid.T) event.RunSummary {
		return event.RunSummary{
			Outcome:    event.Outcome(rapid.IntRange(0, event.NumOutcomes-1).Draw(t, "outcome")),
			ToolErrors: rapid.IntRange(0, 1).Draw(t, "tool errors"),
		}
	})
	propertytest.Check(t, func(t *rapid.T) {
		config := monitor.Config{
			Dir: must(os.MkdirTemp(root, "")), Service: "pi",
			Window: metrics.WindowConfig{Capacity: rapid.IntRange(1, 8).Draw(t, "capacity")},
			Rule:   alert.Rule{On: rapid.SampledFrom([]alert.Definition{alert.Final, alert.Strict}).Draw(t, "definition")},
		}
		var actual, expected []string
		watcher := must(alert.NewWatcher(alert.Config{
			Service: config.Service, Window: config.Window, Rule: config.Rule,
			Notifiers: []*alert.Notifier{alert.Callback(func(_ context.Context, notice alert.Notice) error {
				expected = append(expected, notice.String())
				return nil
			})},
		}))
		for _, runs := range rapid.SliceOfN(rapid.SliceOfN(runGenerator, 1, 10), 1, 5).Draw(t, "processes") {
			actual = append(actual, runProcess(config, runs...)...)
			for _, run := range runs {
				watcher.Add(run)
			}
		}
		must(0, watcher.Shutdown(t.Context()))
		if diff := cmp.Diff(expected, actual) + cmp.Diff(watcher.Stats(), readStatus(config).Window); diff != "" {
			t.Fatalf("(-watcher +processes):\n%s", diff)
		}
	})
}

func TestConcurrentProcessesNotifyOnce(t *testing.T) {
	config, webhook := newConfig(t), startReceiver[alert.Notice](t)
	config.Webhook, config.Window.Capacity = webhook.url, 20
	var output safeList[string]
	for _, run := range []event.RunSummary{okRun, okRun, failedRun, okRun, okRun, okRun} {
		var group sync.WaitGroup
		for range 10 {
			group.Go(func() { output.add(strings.Join(runProcess(config, run), "")) })
		}
		group.Wait()
	}
	testutil.AssertEqual(t, "notices", listStates(webhook), firedThenRecovered)
	testutil.AssertEqual(t, "messages", strings.Join(output.getAll(), ""),
		`alert firing for "pi": 4 of 20 runs failed (final error rate 20%, threshold 20%); 4 rate_limit`+
			`alert recovered for "pi": 2 of 20 runs failed (final error rate 10%, below 15%)`)
	testutil.AssertEqual(t, "counts", readStatus(config).Window.WindowCounts, metrics.WindowCounts{Samples: 20, Evicted: 40})
}

func TestLaterProcessDeliversDueNotices(t *testing.T) {
	config, webhook := newConfig(t), startReceiver[alert.Notice](t)
	withoutWebhook := config
	config.Window, config.Webhook = lastRun, webhook.url
	webhook.down.Store(true)
	testutil.AssertContains(t, strings.Join(runProcess(config, failedRun), "\n"), "alert webhook: responded with HTTP 503; the notice stays due")
	runProcess(withoutWebhook, okRun)
	delivery := readStatus(config).Alert.Deliveries[0]
	testutil.AssertEqual(t, "delivery", []any{delivery.Due, delivery.LastError}, []any{2, "responded with HTTP 503"})
	testutil.AssertNotContains(t, string(must(os.ReadFile(filepath.Join(config.Dir, store.FileName)))), "s3cret", "127.0.0.1")

	webhook.down.Store(false)
	runProcess(config, okRun)
	runProcess(config, okRun)
	testutil.AssertEqual(t, "notices", listStates(webhook), firedThenRecovered)
}

func TestNewWebhookReceivesOnlyActiveFiring(t *testing.T) {
	config, webhook := newConfig(t), startReceiver[alert.Notice](t)
	config.Window = lastRun
	runProcess(config, failedRun, okRun, failedRun)
	config.Webhook = webhook.url
	runProcess(config, failedRun)
	testutil.AssertEqual(t, "notices", listStates(webhook), []alert.State{alert.Firing})
}

func TestSlowWebhookBlocksNoOtherProcess(t *testing.T) {
	arrived, release := make(chan struct{}, 16), make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		arrived <- struct{}{}
		<-release
	}))
	defer server.Close()
	config := newConfig(t)
	config.Window, config.Webhook = lastRun, server.URL
	first := startProcess(config)
	first.saveRows(newRow(failedRun))
	<-arrived

	runProcess(config, okRun)
	testutil.AssertEqual(t, "while the first process sends", readStatus(config).Alert.Deliveries[0].Due, 2)
	close(release)
	first.exit(t.Context())
	testutil.AssertEqual(t, "delivered by the first process", readStatus(config).Alert.Deliveries[0].Delivered, 2)
}

func TestLaterProcessesRenewAlertmanager(t *testing.T) {
	config, manager := newConfig(t), startReceiver[[1]struct{ StartsAt, EndsAt time.Time }](t)
	config.Window, config.Alertmanager = lastRun, manager.url
	for _, run := range []event.RunSummary{okRun, failedRun, failedRun, okRun, okRun} {
		runProcess(config, run)
	}
	posts := manager.getAll()
	if len(posts) != 3 {
		t.Fatalf("expected 3 posts, got %v", posts)
	}
	fired, renewed, resolved := posts[0][0], posts[1][0], posts[2][0]
	if renewed.EndsAt.Before(fired.EndsAt) || resolved.EndsAt.After(time.Now()) || !resolved.StartsAt.Equal(fired.StartsAt) {
		t.Errorf("expected a firing, a renewal and a resolution, got %v", posts)
	}
}

func TestStatusIncludesSubAgentsAndStandaloneUsage(t *testing.T) {
	config := newConfig(t)
	p := startProcess(config)
	parent := newRow(event.RunSummary{Duration: time.Minute, Usage: event.Usage{CostUSD: 5}})
	parent.Open, parent.Step = true, "execute_tool subagent"
	compaction := newRow(event.RunSummary{Usage: event.Usage{CostUSD: 0.25}})
	compaction.Standalone = true
	p.saveRows(parent, compaction, newRow(event.RunSummary{Nested: true, TraceID: parent.TraceID, Usage: event.Usage{CostUSD: 1}}))
	open := readOverview(config).OpenRuns
	testutil.AssertEqual(t, "open run", []any{len(open), open[0].Step, open[0].Usage.CostUSD}, []any{1, "execute_tool subagent", 6.0})

	parent.Open = false
	p.saveRows(parent)
	p.exit(t.Context())
	window := readStatus(config).Window
	testutil.AssertEqual(t, "window", []any{window.Samples, window.Usage.CostUSD}, []any{1, 6.25})
}

func TestBudgetNoticeIsSentOnceDuringRun(t *testing.T) {
	config, webhook := newConfig(t), startReceiver[alert.Notice](t)
	config.Webhook, config.RunBudgetUSD, config.DayBudgetUSD = webhook.url, 2, 5
	p := startProcess(config)
	row := newRow(event.RunSummary{Sampled: true})
	row.Open = true
	for _, costUSD := range []float64{1, 2, 2.5, 3} {
		setCost(row, costUSD)
		p.saveRows(row)
	}
	testutil.WaitUntil(t, "the run's notice", func() bool { return len(webhook.getAll()) == 1 })
	row.Open = false
	p.saveRows(row)
	testutil.AssertEqual(t, "messages", p.exit(t.Context()), []string{
		fmt.Sprintf(`run budget of $2 exceeded for "pi": run %q has cost $2.5000 so far http://localhost:16686/trace/%s`, row.ID, row.TraceID),
	})

	for range 3 {
		runProcess(config, event.RunSummary{Usage: event.Usage{CostUSD: 1.5}})
	}
	notices := webhook.getAll()
	testutil.AssertEqual(t, "day's notice", []any{len(notices), notices[1].Budget.Scope, notices[1].Budget.CostUSD}, []any{2, "day", 6.0})
}
