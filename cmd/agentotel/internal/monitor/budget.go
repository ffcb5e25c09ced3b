package monitor

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/agentotel/agentotel/alert"
	"github.com/agentotel/agentotel/cmd/agentotel/internal/store"
)

const (
	// exceededBudgetsKey names the run store's value that lists the ids of the latest budget notices.
	exceededBudgetsKey = "exceeded-budgets"
	// maxExceededBudgets is above the number of runs that can be open on one machine.
	maxExceededBudgets = 1024
)

// checkBudgets returns a notice for each budget that is exceeded for the first time. It looks at this
// process's top-level runs alone, since what a sub-agent's process prints can reach the model.
func (m *Monitor) checkBudgets(tx *store.Tx, ended []*store.Run) (notices []alert.Notice, err error) {
	if m.config.RunBudgetUSD == 0 && m.config.DayBudgetUSD == 0 {
		return nil, nil
	}
	open, err := tx.ListRuns(store.Filter{Open: true, TopLevel: true})
	if err != nil {
		return nil, err
	}
	runs := slices.DeleteFunc(open, func(run store.Run) bool { return run.PID != os.Getpid() })
	for _, run := range ended {
		runs = append(runs, *run)
	}
	if len(runs) == 0 {
		return nil, nil
	}
	if err := addSubAgentUsage(tx, runs); err != nil {
		return nil, err
	}
	now := time.Now()
	addNotice := func(scope, subject string, limit, cost float64, run *store.Run) {
		if limit > 0 && cost > limit {
			notices = append(notices, alert.Notice{
				ID: fmt.Sprintf("%s-%s-%g", scope, subject, limit), Service: m.alertConfig.Service, State: alert.Firing, At: now.UTC(), FiredAt: now.UTC(),
				Budget: &alert.Budget{Scope: scope, LimitUSD: limit, CostUSD: cost, RunLink: alert.NewRunLink(m.config.TraceURL, &run.RunSummary)},
			})
		}
	}
	for i := range runs {
		addNotice("run", fmt.Sprintf("%x", runs[i].SpanID), m.config.RunBudgetUSD, runs[i].Usage.CostUSD, &runs[i])
	}
	if m.config.DayBudgetUSD > 0 {
		today, err := tx.GetTotals(store.Period{Since: time.Date(now.Year(), now.Month(), now.Day(), 0, 0, 0, 0, now.Location())})
		if err != nil {
			return nil, err
		}
		addNotice("day", now.Format(time.DateOnly), m.config.DayBudgetUSD, today.CostUSD, &runs[0])
	}
	return removeRepeatedNotices(tx, notices)
}

// removeRepeatedNotices removes those that any process has issued before, and stores the ids of the rest.
func removeRepeatedNotices(tx *store.Tx, notices []alert.Notice) ([]alert.Notice, error) {
	if len(notices) == 0 {
		return nil, nil
	}
	data, err := tx.GetValue(exceededBudgetsKey)
	if err != nil {
		return nil, err
	}
	var ids []string
	_ = json.Unmarshal(data, &ids) // empty before the first notice
	if notices = slices.DeleteFunc(notices, func(notice alert.Notice) bool { return slices.Contains(ids, notice.ID) }); len(notices) == 0 {
		return nil, nil
	}
	for _, notice := range notices {
		ids = append(ids, notice.ID)
	}
	data, _ = json.Marshal(ids[max(0, len(ids)-maxExceededBudgets):]) // strings always encode
	return notices, tx.SetValue(exceededBudgetsKey, data)
}
