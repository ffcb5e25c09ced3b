// Package usage groups the run store's tokens, costs and tool calls for `agentotel usage`.
package usage

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/agentotel/agentotel/cmd/agentotel/internal/store"
	"github.com/agentotel/agentotel/event"
)

// Query says what to report.
type Query struct {
	store.Period
	Keys []Key
	// Location defines the days.
	Location *time.Location
}

// ByTool reports whether the rows describe tool calls.
func (q *Query) ByTool() bool { return slices.Contains(q.Keys, Tool) }

// Report is usage in groups.
type Report struct {
	Query
	// Rows are in order of their dates, and then of falling cost or number of calls.
	Rows  []*Row
	Total Row
	// UnpricedModels names the models of Total.UnpricedRequests, in order.
	UnpricedModels []string
}

// Row is one group. By tool, its totals are the runs that called the tool and the usage that the tool reported.
type Row struct {
	// Values has the group's value for each key. It is nil for the total.
	Values []string
	store.Totals
	ToolStatistics

	durations     []time.Duration
	lastRunNumber int
}

// ToolStatistics is set only in a report by tool. The percentiles leave out calls whose end was not seen.
type ToolStatistics struct {
	Calls, Errors int64
	P50, P95      time.Duration
}

// GetErrorRate returns the fraction of calls that failed.
func (s *ToolStatistics) GetErrorRate() float64 { return float64(s.Errors) / float64(max(s.Calls, 1)) }

// GetCacheHitRate returns the fraction of input tokens that were read from the cache.
func (r *Row) GetCacheHitRate() float64 {
	return float64(r.CacheReadTokens) / float64(max(r.InputTokens, 1))
}

// BuildReport runs query.
func BuildReport(tx *store.Tx, query Query) (*Report, error) {
	report := &Report{Query: query}
	labeler := labeler{keys: query.Keys, location: query.Location}
	rows := map[groupValues]*Row{}
	var lastRow *Row // consecutive items are mostly of one group
	getRow := func(labels *store.Labels, tool string) *Row {
		values := labeler.getValues(labels, tool)
		if lastRow != nil && slices.Equal(lastRow.Values, values[:len(query.Keys)]) {
			return lastRow
		}
		if lastRow = rows[values]; lastRow == nil {
			lastRow = &Row{Values: slices.Clone(values[:len(query.Keys)])}
			rows[values] = lastRow
		}
		return lastRow
	}
	var err error
	if query.ByTool() {
		err = tx.ScanToolCalls(query.Period, func(runNumber int, labels store.Labels, call *store.ToolCall, usage store.Totals) {
			getRow(&labels, call.Name).addToolCall(runNumber, call, &usage)
			report.Total.addToolCall(runNumber, call, &usage)
		})
	} else {
		has := func(key Key) bool { return slices.Contains(query.Keys, key) }
		err = tx.ScanUsage(store.UsageQuery{
			Period: query.Period, BySource: has(Agent), ByProject: has(Project), ByModel: has(Model), BySession: has(Session),
		}, func(labels store.Labels, totals store.Totals) {
			getRow(&labels, "").Add(&totals)
			report.Total.Add(&totals)
		})
	}
	if err == nil && report.Total.UnpricedRequests > 0 && !query.ByTool() {
		report.UnpricedModels, err = tx.ListUnpricedModels(query.Period)
	}
	report.Rows = slices.Collect(maps.Values(rows))
	for _, row := range report.Rows {
		row.finish()
	}
	report.Total.finish()
	slices.SortFunc(report.Rows, query.compareRows)
	return report, err
}

func (r *Row) addToolCall(runNumber int, call *store.ToolCall, usage *store.Totals) {
	if r.Add(usage); runNumber != r.lastRunNumber {
		r.Runs, r.lastRunNumber = r.Runs+1, runNumber
	}
	if r.Calls++; call.Outcome == event.Error {
		r.Errors++
	}
	if call.Outcome != event.Incomplete {
		r.durations = append(r.durations, call.Duration)
	}
}

func (r *Row) finish() {
	r.RoundCosts()
	if count := len(r.durations); count > 0 {
		slices.Sort(r.durations)
		// By nearest rank, as in the run window.
		r.P50, r.P95, r.durations = r.durations[(50*count-1)/100], r.durations[(95*count-1)/100], nil
	}
}

func (q *Query) compareRows(a, b *Row) int {
	for i, key := range q.Keys {
		if order := cmp.Compare(a.Values[i], b.Values[i]); key.IsTime() && order != 0 {
			return order
		}
	}
	return cmp.Or(cmp.Compare(b.Calls, a.Calls), cmp.Compare(b.CostUSD, a.CostUSD), slices.Compare(a.Values, b.Values))
}
