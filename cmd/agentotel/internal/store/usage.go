package store

import (
	"errors"
	"math"
	"time"

	"github.com/agentotel/agentotel/event"
)

// Period is the time from Since up to, but not including, Until. A zero time is no bound.
type Period struct{ Since, Until time.Time }

// Contains reports whether t is in the period.
func (p Period) Contains(t time.Time) bool {
	return !t.Before(p.Since) && (p.Until.IsZero() || t.Before(p.Until))
}

func (p Period) getBounds() []any {
	since, until := int64(math.MinInt64), int64(math.MaxInt64)
	if !p.Since.IsZero() {
		since = p.Since.UnixMilli()
	}
	if !p.Until.IsZero() {
		until = p.Until.UnixMilli()
	}
	return []any{since, until}
}

func isIntervalStart(t time.Time) bool { return t.Truncate(totalsInterval).Equal(t) }

// UsageQuery selects usage, and names the labels that the caller needs. The others may be empty.
type UsageQuery struct {
	Period
	BySource, ByProject, ByModel, BySession bool
}

// ScanUsage calls visit with parts of the usage that query selects, open runs included. Several parts
// can have the same labels. Labels.Time is in the right quarter of an hour.
func (tx *Tx) ScanUsage(query UsageQuery, visit func(Labels, Totals)) error {
	if query.BySession || !isIntervalStart(query.Since) || !isIntervalStart(query.Until) {
		return tx.forEachRunInPeriod(query.Period, func(run *Run) {
			run.forEachUsage(func(labels Labels, totals Totals) {
				if query.Contains(labels.Time) {
					visit(labels, totals)
				}
			})
		})
	}
	var unixMilli int64
	var labels Labels
	var t Totals
	columns := []any{
		&t.Runs, &t.Requests, &t.InputTokens, &t.OutputTokens, &t.CacheReadTokens, &t.CacheWriteTokens,
		&t.CostUSD, &t.EstimatedCostUSD, &t.UnpricedRequests, &unixMilli,
	}
	groups := "time"
	addGroup := func(needed bool, column string, label *string) {
		if needed {
			groups, columns = groups+", "+column, append(columns, label)
		}
	}
	addGroup(query.BySource, "agent", &labels.Source)
	addGroup(query.ByProject, "project", &labels.Project)
	addGroup(query.ByModel, "model", &labels.Model)
	return tx.forEachRow(`SELECT sum(runs), sum(requests), sum(input_tokens), sum(output_tokens), sum(cache_read_tokens),
sum(cache_write_tokens), sum(cost_usd), sum(estimated_cost_usd), sum(unpriced_requests), `+groups+`
FROM usage_totals WHERE time >= ? AND time < ? GROUP BY `+groups, query.getBounds(), columns, func() error {
		if labels.Time = time.UnixMilli(unixMilli); !t.IsZero() {
			visit(labels, t)
		}
		return nil
	})
}

// GetTotals returns the usage of all agents in period, open runs included. For today's cost, start it at local midnight.
func (tx *Tx) GetTotals(period Period) (sum Totals, err error) {
	err = tx.ScanUsage(UsageQuery{Period: period}, func(_ Labels, totals Totals) { sum.Add(&totals) })
	sum.RoundCosts()
	return sum, err
}

// ScanToolCalls calls visit for each tool call that started in period, run by run. Runs are numbered from 1.
// Labels.Model is the run's last model, and usage is what the tool itself reported.
func (tx *Tx) ScanToolCalls(period Period, visit func(runNumber int, labels Labels, call *ToolCall, usage Totals)) error {
	runNumber := 0
	return tx.forEachRunInPeriod(period, func(run *Run) {
		runNumber++
		toolUsage := map[[8]byte]Totals{}
		for i := range run.Records {
			if record := &run.Records[i]; record.Kind == event.UsageOfTool {
				toolUsage[record.SpanID] = record.GetTotals()
			}
		}
		labels := run.getLabels()
		for i := range run.ToolCalls {
			if call := &run.ToolCalls[i]; !run.Duplicate && period.Contains(call.Start) {
				labels.Time = call.Start
				visit(runNumber, labels, call, toolUsage[call.SpanID])
			}
		}
	})
}

// forEachRunInPeriod calls visit with each run that overlaps period, and with others of the same segments.
func (tx *Tx) forEachRunInPeriod(period Period, visit func(*Run)) error {
	const overlaps = "end_time >= ? AND start_time <= ?"
	err := tx.forEachSegment(overlaps, period.getBounds(), func(runs segment) {
		for _, run := range runs {
			visit(run)
		}
	})
	return errors.Join(err, tx.forEachRun(overlaps, period.getBounds(), true, func(run *Run) error {
		visit(run)
		return nil
	}))
}

// ListUnpricedModels returns the models that have requests without a cost in the quarters of an hour that period touches, in order.
func (tx *Tx) ListUnpricedModels(period Period) (models []string, err error) {
	period.Since = period.Since.Truncate(totalsInterval)
	var model string
	query := "SELECT DISTINCT model FROM usage_totals WHERE time >= ? AND time < ? AND unpriced_requests > 0 ORDER BY model"
	err = tx.forEachRow(query, period.getBounds(), []any{&model}, func() error {
		models = append(models, model)
		return nil
	})
	return models, err
}
