package monitor

import (
	"slices"
	"time"

	"github.com/agentotel/agentotel/cmd/agentotel/internal/store"
	"github.com/agentotel/agentotel/event"
)

// OpenRun is a run in progress, in any process that uses the state directory.
type OpenRun struct {
	ID        string    `json:"id"`
	TraceID   string    `json:"trace_id"`
	Service   string    `json:"service"`
	Agent     string    `json:"agent"`
	Project   string    `json:"project,omitempty"`
	Nested    bool      `json:"nested"`
	Start     time.Time `json:"start"`
	Turns     int       `json:"turns"`
	Step      string    `json:"step,omitempty"`
	StepStart time.Time `json:"step_start,omitzero"`
	// Usage of a top-level run includes its sub-agents.
	Usage            event.Usage `json:"usage"`
	EstimatedCostUSD float64     `json:"estimated_cost_usd,omitzero"`
	UnpricedRequests int         `json:"unpriced_requests,omitzero"`
}

// listOpenRuns returns the oldest first.
func listOpenRuns(tx *store.Tx) ([]OpenRun, error) {
	runs, err := tx.ListRuns(store.Filter{Open: true})
	if err == nil {
		err = addSubAgentUsage(tx, runs)
	}
	slices.SortFunc(runs, func(a, b store.Run) int { return a.Start.Compare(b.Start) })
	open := make([]OpenRun, len(runs))
	for i, run := range runs {
		open[i] = OpenRun{
			ID: run.ID, TraceID: run.TraceID, Service: run.Service, Agent: run.Agent, Project: run.Project, Nested: run.Nested,
			Start: run.Start, Turns: run.Turns, Step: run.Step, StepStart: run.StepStart,
			Usage: run.Usage, EstimatedCostUSD: run.EstimatedCostUSD, UnpricedRequests: run.UnpricedRequests,
		}
	}
	return open, err
}

// addSubAgentUsage adds to each top-level run the usage of the sub-agents in its trace. Runs under one
// CI job share a trace, so a sub-agent goes to the last of them that started before it.
func addSubAgentUsage(tx *store.Tx, runs []store.Run) error {
	if len(runs) == 0 {
		return nil
	}
	earliest := slices.MinFunc(runs, func(a, b store.Run) int { return a.Start.Compare(b.Start) })
	recent, err := tx.ListRuns(store.Filter{Since: earliest.Start})
	for i := range recent {
		subAgent := &recent[i]
		if !subAgent.Nested || subAgent.Duplicate {
			continue
		}
		var parent *store.Run
		for j := range runs {
			run := &runs[j]
			if !run.Nested && run.TraceID == subAgent.TraceID && !run.Start.After(subAgent.Start) && (parent == nil || run.Start.After(parent.Start)) {
				parent = run
			}
		}
		if parent != nil {
			parent.AddCost(&subAgent.RunSummary)
		}
	}
	return err
}
