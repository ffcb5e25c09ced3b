package store

import (
	"bytes"
	"cmp"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/agentotel/agentotel/event"
)

// Filter selects runs that were traced live. The zero value selects all of them, without standalone usage.
type Filter struct {
	// Source is [Run.Source].
	Service, Source, Project, SessionID string
	Outcomes                            []event.Outcome
	// Since (inclusive) and Until (exclusive) bound the run's end, which for an open run is its last event.
	Since, Until time.Time
	// TopLevel leaves out sub-agents, and Nested selects only them.
	TopLevel, Nested bool
	// Open and Ended select by [Run.Open].
	Open, Ended bool
	// WithStandalone adds the rows with [Run.Standalone].
	WithStandalone bool
	// Limit is the largest number of runs to list, or zero for all.
	Limit int
}

func (f *Filter) formatCondition() (condition string, arguments []any) {
	conditions := []string{"origin > 0"}
	add := func(applies bool, condition string, values ...any) {
		if applies {
			conditions, arguments = append(conditions, condition), append(arguments, values...)
		}
	}
	add(f.Service != "", "service = ?", f.Service)
	add(f.Source != "", "agent = ?", f.Source)
	add(f.Project != "", "project = ?", f.Project)
	add(f.SessionID != "", "session = ?", f.SessionID)
	outcomeBits := 0
	for _, outcome := range f.Outcomes {
		outcomeBits |= 1 << outcome
	}
	add(outcomeBits != 0, "(1 << outcome) & ?", outcomeBits)
	add(!f.Since.IsZero(), "end_time >= ?", f.Since.UnixMilli())
	add(!f.Until.IsZero(), "end_time < ?", f.Until.UnixMilli())
	add(f.TopLevel, "NOT nested")
	add(f.Nested, "nested")
	add(!f.WithStandalone, "NOT standalone")
	return strings.Join(conditions, " AND "), arguments
}

// ListRuns returns the live runs that match filter, the last to end first. A run whose process has exited is not open.
func (tx *Tx) ListRuns(filter Filter) (runs []Run, err error) {
	condition, arguments := filter.formatCondition()
	if filter.Open {
		condition += " AND open"
	}
	err = tx.forEachRun(condition+" ORDER BY end_time DESC, id DESC", arguments, false, func(run *Run) error {
		if run.Open && !tx.IsOwnerAlive(run) {
			run.markAbandoned()
		}
		if filter.Open && !run.Open || filter.Ended && run.Open {
			return nil
		}
		if runs = append(runs, *run); len(runs) == filter.Limit {
			return errStopIteration
		}
		return nil
	})
	return runs, err
}

// forEachRun calls visit with each run that matches condition, until it returns an error or [errStopIteration].
func (tx *Tx) forEachRun(condition string, arguments []any, withDetails bool, visit func(*Run) error) error {
	var rowID int64
	var summary, details sql.RawBytes
	query, columns := "SELECT id, summary FROM runs WHERE ", []any{&rowID, &summary}
	if withDetails {
		query, columns = "SELECT id, summary, details FROM runs WHERE ", append(columns, &details)
	}
	return tx.forEachRow(query+condition, arguments, columns, func() error {
		run := &Run{RowID: rowID}
		err := decode(summary, run.codeSummary)
		if err == nil && withDetails {
			err = decode(details, run.codeDetails)
		}
		if err != nil {
			return fmt.Errorf("run %d: %w", rowID, err)
		}
		return visit(run)
	})
}

// loadRuns returns the runs that match condition, with their details. They are in the order
// of their starts, so that a choice among them does not depend on when each got its row.
func (tx *Tx) loadRuns(condition string, arguments ...any) (runs []*Run, err error) {
	err = tx.forEachRun(condition, arguments, true, func(run *Run) error {
		runs = append(runs, run)
		return nil
	})
	slices.SortStableFunc(runs, func(a, b *Run) int { return cmp.Or(a.Start.Compare(b.Start), bytes.Compare(a.Key[:], b.Key[:])) })
	return runs, err
}

// loadRun returns nil if no run matches condition.
func (tx *Tx) loadRun(condition string, arguments ...any) (*Run, error) {
	runs, err := tx.loadRuns(condition, arguments...)
	if len(runs) == 0 {
		return nil, err
	}
	return runs[0], err
}
