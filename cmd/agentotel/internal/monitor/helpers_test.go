package monitor_test

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"flag"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/agentotel/agentotel/alert"
	"github.com/agentotel/agentotel/cmd/agentotel/internal/monitor"
	"github.com/agentotel/agentotel/cmd/agentotel/internal/store"
	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/internal/testutil"
	"github.com/agentotel/agentotel/metrics"
)

func TestMain(m *testing.M) {
	must(0, flag.Set("rapid.checks", "15"))
	goleak.VerifyTestMain(m)
}

var (
	okRun     = event.RunSummary{}
	failedRun = event.RunSummary{Outcome: event.Error, Failure: event.FailureRateLimit}

	firedThenRecovered = []alert.State{alert.Firing, alert.OK}
	// lastRun makes the alert fire on a failed run and recover on the next that is ok.
	lastRun = metrics.WindowConfig{Capacity: 1}
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newConfig(t *testing.T) monitor.Config { return monitor.Config{Dir: t.TempDir(), Service: "pi"} }

// process has its own connection to the run store, as an agentotel process does.
type process struct {
	store    *store.Store
	monitor  *monitor.Monitor
	messages safeList[string]
}

func startProcess(config monitor.Config) *process {
	p := &process{store: store.New(config.Dir)}
	config.OnMessage = p.messages.add
	p.monitor = must(monitor.Start(p.store, config))
	return p
}

// newRow gives summary new ids, and a start if it has none.
func newRow(summary event.RunSummary) *store.Run {
	summary.Key = event.NewKey(rand.Text())
	summary.SpanID = summary.Key.SpanID()
	summary.ID = hex.EncodeToString(summary.SpanID[:])
	if summary.TraceID == "" {
		summary.TraceID = summary.Key.String()
	}
	if summary.Start.IsZero() {
		summary.Start = time.Now().Add(-summary.Duration)
	}
	row := &store.Run{RunSummary: summary, Origin: store.OriginStream, Service: "pi", Source: "pi"}
	setCost(row, summary.Usage.CostUSD)
	return row
}

func setCost(row *store.Run, costUSD float64) {
	row.Usage.CostUSD = costUSD
	row.Records = []store.Record{{Key: row.Key, Time: time.Now(), Usage: row.Usage, CostSource: event.CostReported}}
}

func (p *process) saveRows(rows ...*store.Run) {
	must(0, p.store.Update(context.Background(), func(tx *store.Tx) error {
		for _, row := range rows {
			row.RowID = must(tx.SaveRun(row)).Run.RowID
		}
		return nil
	}))
}

// exit returns the lines for the process's stderr.
func (p *process) exit(ctx context.Context) []string {
	p.monitor.Close(ctx)
	must(0, p.store.Close())
	return p.messages.getAll()
}

// runProcess stores runs from a new process, and returns the lines for its stderr.
func runProcess(config monitor.Config, runs ...event.RunSummary) []string {
	p := startProcess(config)
	var rows []*store.Run
	for _, run := range runs {
		rows = append(rows, newRow(run))
	}
	p.saveRows(rows...)
	ctx, cancel := context.WithTimeout(context.Background(), testutil.Timeout)
	defer cancel()
	return p.exit(ctx)
}

func readOverview(config monitor.Config) monitor.Overview {
	runs := store.New(config.Dir)
	defer func() { must(0, runs.Close()) }()
	return must(monitor.Read(context.Background(), runs, monitor.Config{Dir: config.Dir}, "pi"))
}

func readStatus(config monitor.Config) monitor.Status { return readOverview(config).Statuses[0] }

type safeList[T any] struct {
	mu     sync.Mutex
	values []T
}

func (l *safeList[T]) add(value T) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.values = append(l.values, value)
}

func (l *safeList[T]) getAll() []T {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.values)
}

// receiver keeps the JSON bodies that it accepts.
type receiver[Body any] struct {
	safeList[Body]
	url  string
	down atomic.Bool
}

func startReceiver[Body any](t *testing.T) *receiver[Body] {
	r := &receiver[Body]{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		var body Body
		if err := json.NewDecoder(request.Body).Decode(&body); err != nil || r.down.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		r.add(body)
	}))
	t.Cleanup(server.Close)
	r.url = server.URL + "/s3cret"
	return r
}

func listStates(webhook *receiver[alert.Notice]) (states []alert.State) {
	for _, notice := range webhook.getAll() {
		states = append(states, notice.State)
	}
	return states
}
