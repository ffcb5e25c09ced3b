package store

import (
	"math"
	"time"

	"github.com/agentotel/agentotel/event"
)

// totalsInterval divides the offset of every time zone, so no interval spans two local days.
const totalsInterval = 15 * time.Minute

// Totals is the usage of a group of runs. The JSON names are those of `agentotel usage --json`.
type Totals struct {
	Runs     int64 `json:"runs"`
	Requests int64 `json:"requests"`
	// InputTokens includes CacheReadTokens and CacheWriteTokens.
	InputTokens      int64   `json:"input_tokens"`
	OutputTokens     int64   `json:"output_tokens"`
	CacheReadTokens  int64   `json:"cache_read_tokens"`
	CacheWriteTokens int64   `json:"cache_write_tokens"`
	CostUSD          float64 `json:"cost_usd"`
	// EstimatedCostUSD is a part of CostUSD.
	EstimatedCostUSD float64 `json:"estimated_cost_usd"`
	UnpricedRequests int64   `json:"unpriced_requests"`
}

// Add adds other to t.
func (t *Totals) Add(other *Totals) { t.addMultiple(other, 1) }

func (t *Totals) addMultiple(other *Totals, factor int64) {
	t.Runs += factor * other.Runs
	t.Requests += factor * other.Requests
	t.InputTokens += factor * other.InputTokens
	t.OutputTokens += factor * other.OutputTokens
	t.CacheReadTokens += factor * other.CacheReadTokens
	t.CacheWriteTokens += factor * other.CacheWriteTokens
	t.CostUSD += float64(factor) * other.CostUSD
	t.EstimatedCostUSD += float64(factor) * other.EstimatedCostUSD
	t.UnpricedRequests += factor * other.UnpricedRequests
}

// RoundCosts removes the floating-point error of sums, to a billionth of a dollar.
func (t *Totals) RoundCosts() {
	t.CostUSD = max(0, math.Round(t.CostUSD*1e9)/1e9)
	t.EstimatedCostUSD = max(0, math.Round(t.EstimatedCostUSD*1e9)/1e9)
}

// IsZero reports whether t is empty apart from floating-point error.
func (t Totals) IsZero() bool {
	t.RoundCosts()
	return t == Totals{}
}

// Labels is what usage can be grouped by.
type Labels struct {
	Time time.Time
	// Source is [Run.Source].
	Source, Project, Model, SessionID string
}

// GetTotals returns what the record adds to usage.
func (r *Record) GetTotals() Totals {
	usage := &r.Usage
	totals := Totals{
		InputTokens: usage.Input, OutputTokens: usage.Output,
		CacheReadTokens: usage.CacheRead, CacheWriteTokens: usage.CacheWrite, CostUSD: usage.CostUSD,
	}
	if r.Kind == event.UsageOfRequest {
		totals.Requests = 1
	}
	if r.CostSource == event.CostEstimated {
		totals.EstimatedCostUSD = usage.CostUSD
	} else if r.CostSource == event.CostUnknown && usage.Input+usage.Output > 0 {
		totals.UnpricedRequests = 1
	}
	return totals
}

func (r *Run) getLabels() Labels {
	return Labels{Time: r.Start, Source: r.Source, Project: r.Project, Model: r.Model, SessionID: r.SessionID}
}

// forEachUsage calls visit for the run itself, at its start and with its last model, and for each of its records.
func (r *Run) forEachUsage(visit func(Labels, Totals)) {
	labels := r.getLabels()
	if !r.Standalone && !r.Duplicate {
		visit(labels, Totals{Runs: 1})
	}
	for i := range r.Records {
		labels.Time, labels.Model = r.Records[i].Time, r.Records[i].Model
		visit(labels, r.Records[i].GetTotals())
	}
}

// totalKey is the primary key of usage_totals.
type totalKey struct {
	unixMilli              int64
	source, project, model string
}

// changeTotals adds run to usage_totals with factor 1, and removes it with factor -1.
func (tx *Tx) changeTotals(run *Run, factor int64) {
	if tx.totalChanges == nil {
		tx.totalChanges = map[totalKey]*Totals{}
	}
	var key totalKey
	var change *Totals
	run.forEachUsage(func(labels Labels, totals Totals) {
		next := totalKey{labels.Time.Truncate(totalsInterval).UnixMilli(), labels.Source, labels.Project, labels.Model}
		if change == nil || next != key {
			if key, change = next, tx.totalChanges[next]; change == nil {
				change = &Totals{}
				tx.totalChanges[key] = change
			}
		}
		change.addMultiple(&totals, factor)
	})
}

const addTotalsQuery = `INSERT INTO usage_totals VALUES %s ON CONFLICT DO UPDATE SET
runs = runs + excluded.runs, requests = requests + excluded.requests,
input_tokens = input_tokens + excluded.input_tokens, output_tokens = output_tokens + excluded.output_tokens,
cache_read_tokens = cache_read_tokens + excluded.cache_read_tokens, cache_write_tokens = cache_write_tokens + excluded.cache_write_tokens,
cost_usd = cost_usd + excluded.cost_usd, estimated_cost_usd = estimated_cost_usd + excluded.estimated_cost_usd,
unpriced_requests = unpriced_requests + excluded.unpriced_requests`

func (tx *Tx) writeTotals() error {
	const columnCount = 13
	values := make([]any, 0, columnCount*len(tx.totalChanges))
	for key, t := range tx.totalChanges {
		if *t != (Totals{}) {
			values = append(values, key.unixMilli, key.source, key.project, key.model, t.Runs, t.Requests,
				t.InputTokens, t.OutputTokens, t.CacheReadTokens, t.CacheWriteTokens, t.CostUSD, t.EstimatedCostUSD, t.UnpricedRequests)
		}
	}
	clear(tx.totalChanges)
	return tx.executeForRows(addTotalsQuery, columnCount, values)
}
