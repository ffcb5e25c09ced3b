package monitor

import (
	"context"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/agentotel/agentotel/alert"
	"github.com/agentotel/agentotel/cmd/agentotel/internal/store"
	"github.com/agentotel/agentotel/metrics"
)

// Status is a service's window and alert at one moment.
type Status struct {
	Service string `json:"service"`
	// Window's tools and usage include sub-agents, and usage outside any run.
	Window metrics.WindowStats `json:"window"`
	Alert  alert.Status        `json:"alert"`
}

// Overview is the state directory at one moment.
type Overview struct {
	// Statuses is never empty.
	Statuses []Status
	// OtherServices have a window and are not in Statuses. They are as users gave them.
	OtherServices []string
	OpenRuns      []OpenRun
}

// NewStatus evaluates rule on a window that is not stored, as if its alert had never fired.
func NewStatus(service string, window metrics.WindowStats, rule alert.Rule) (Status, error) {
	rule, err := rule.Resolve(window.WindowConfig)
	if err != nil {
		return Status{}, err
	}
	return Status{Service: service, Window: window, Alert: new(alert.Tracker).GetStatus(rule, window.WindowCounts)}, nil
}

// Read returns the status of each of services that has a window, or else the empty one of the first. The
// settings in config apply where they are set. Read writes only to migrate a state directory of version 1.
func Read(ctx context.Context, runs *store.Store, config Config, services ...string) (overview Overview, err error) {
	if len(listWindowFiles(config.Dir)) > 0 {
		var removeFiles func()
		if err := runs.Update(ctx, func(tx *store.Tx) (err error) {
			removeFiles, err = migrateWindows(tx, config.Dir, runs.OnMessage)
			return err
		}); err != nil {
			return overview, err
		}
		removeFiles()
	}
	if _, err := os.Stat(filepath.Join(config.Dir, store.FileName)); os.IsNotExist(err) {
		status, _, err := getStatus(&state{Service: services[0]}, &config)
		return Overview{Statuses: []Status{status}}, err
	}
	return overview, runs.View(ctx, func(tx *store.Tx) error { return overview.load(tx, &config, services) })
}

func (o *Overview) load(tx *store.Tx, config *Config, services []string) error {
	stored, err := tx.ListValues(statePrefix)
	if err != nil {
		return err
	}
	selected := slices.DeleteFunc(slices.Clone(services), func(service string) bool { return stored[statePrefix+service] == nil })
	if len(selected) == 0 {
		selected = services[:1]
	}
	for _, service := range selected {
		delete(stored, statePrefix+service)
		current, err := loadState(tx, service)
		if err != nil {
			return err
		}
		status, windowRuns, err := getStatus(current, config)
		if err == nil {
			err = status.addOutsideUsage(tx, windowRuns)
		}
		if err != nil {
			return err
		}
		o.Statuses = append(o.Statuses, status)
	}
	for _, name := range slices.Sorted(maps.Keys(stored)) {
		o.OtherServices = append(o.OtherServices, strings.TrimPrefix(name, statePrefix))
	}
	o.OpenRuns, err = listOpenRuns(tx)
	return err
}

func getStatus(current *state, config *Config) (Status, []metrics.WindowRun, error) {
	window, rule, err := current.openWindow(config)
	if err != nil {
		return Status{}, nil, err
	}
	stats := window.Stats()
	windowRuns, _ := window.Snapshot()
	return Status{Service: current.Service, Window: stats, Alert: current.GetStatus(rule, stats.WindowCounts)}, windowRuns, nil
}

// addOutsideUsage adds the sub-agents of windowRuns, and the service's standalone spans since the first of them started.
func (s *Status) addOutsideUsage(tx *store.Tx, windowRuns []metrics.WindowRun) error {
	if len(windowRuns) == 0 {
		return nil
	}
	traceIDs, since := map[string]bool{}, int64(math.MaxInt64)
	for _, run := range windowRuns {
		traceIDs[run.TraceID], since = true, min(since, run.EndUnixMilli-run.Duration.Milliseconds()-1)
	}
	if s.Window.Evicted == 0 { // a resumed session can be compacted before its first run
		since = 0
	}
	recent, err := tx.ListRuns(store.Filter{Ended: true, WithStandalone: true, Since: time.UnixMilli(since)})
	for i := range recent {
		if run := &recent[i]; run.Nested && traceIDs[run.TraceID] || !run.Nested && run.Standalone && run.Service == s.Service {
			s.Window.Usage.Add(run.Usage)
			s.Window.Tools.Add(&run.Tools)
			s.Window.EstimatedCostUSD += run.EstimatedCostUSD
			s.Window.UnpricedRequests += run.UnpricedRequests
		}
	}
	return err
}
