package store

import (
	"context"
	"errors"
	"os"
	"time"
)

// DefaultRetention keeps a whole year and the same month of the year before.
const DefaultRetention = 400 * 24 * time.Hour

// pruneBatchRuns bounds how long other processes wait for one transaction of [Store.Prune].
const pruneBatchRuns = 500

const pruneTimeName = "prune-time"

// GetPruneTime returns the latest end of a run that has been pruned, or the zero time. A run
// that ended by then and is read again may have been sent already, and should not return to usage.
func (tx *Tx) GetPruneTime() (pruneTime time.Time, err error) {
	value, err := tx.GetValue(pruneTimeName)
	if value != nil {
		err = decode(value, func(c *codec) { c.codeTime(&pruneTime) })
	}
	return pruneTime, err
}

// Prune deletes the runs that ended more than retention ago, and returns their number.
func (s *Store) Prune(ctx context.Context, retention time.Duration) (runCount int, err error) {
	cutoff := time.Now().Add(-retention).UnixMilli()
	if err := s.extractRunsBefore(ctx, cutoff); err != nil {
		return 0, err
	}
	for batchSize := pruneBatchRuns; batchSize == pruneBatchRuns; runCount += batchSize {
		err := s.Update(ctx, func(tx *Tx) error {
			runs, err := tx.loadRuns("end_time < ? AND NOT open LIMIT ?", cutoff, pruneBatchRuns)
			if batchSize = len(runs); err != nil || batchSize == 0 {
				return err
			}
			pruneTime, err := tx.GetPruneTime()
			for _, run := range runs {
				if err = errors.Join(err, tx.deleteRun(run)); run.End().After(pruneTime) {
					pruneTime = run.End()
				}
			}
			return errors.Join(err, tx.SetValue(pruneTimeName, encode(func(c *codec) { c.codeTime(&pruneTime) })))
		})
		if err != nil {
			return runCount, err
		}
	}
	return runCount, s.Update(ctx, func(tx *Tx) error {
		for _, query := range []string{
			"DELETE FROM usage_totals WHERE time < ? AND runs = 0 AND requests = 0 AND input_tokens = 0 AND output_tokens = 0 AND cost_usd < 1e-9",
			"DELETE FROM delivered_spans WHERE time < ?",
		} {
			if _, err := tx.execute(query, cutoff); err != nil {
				return err
			}
		}
		return errors.Join(tx.removeStaleOwnerFiles(), os.RemoveAll(s.getSentDirectory()))
	})
}

// extractRunsBefore gives a row to each run in a segment that ended before cutoff, in one transaction for each segment.
func (s *Store) extractRunsBefore(ctx context.Context, cutoff int64) error {
	var ids []int64
	err := s.View(ctx, func(tx *Tx) error {
		var id int64
		return tx.forEachRow("SELECT id FROM run_segments WHERE start_time < ?", []any{cutoff}, []any{&id}, func() error {
			ids = append(ids, id)
			return nil
		})
	})
	for i := 0; i < len(ids) && err == nil; i++ {
		err = s.Update(ctx, func(tx *Tx) error {
			return tx.extractRuns(ids[i], func(run *Run) bool { return run.getLastUnixMilli() < cutoff })
		})
	}
	return err
}
