package store

import (
	"database/sql"
	"encoding/hex"
	"strconv"

	"github.com/cespare/xxhash/v2"

	"github.com/agentotel/agentotel/event"
)

// SaveRuns adds each of runs, in order, or merges it with the stored record of the same run, so that each
// request counts once. It changes no exported field of runs. Pass a result's RowID with later versions of a run from a stream.
func (tx *Tx) SaveRuns(runs []*Run) ([]Saved, error) {
	if len(runs) == 0 {
		return nil, nil
	}
	keys := indexKeys(runs)
	if err := tx.extractRelatedRuns(keys); err != nil {
		return nil, err
	}
	isNew, err := tx.findNewRuns(runs, keys)
	if err != nil {
		return nil, err
	}
	results, newRuns := make([]Saved, len(runs)), make(segment, 0, len(runs))
	for i, run := range runs {
		if isNew[i] {
			run.readFromFile = true
			tx.changeTotals(run, 1)
			results[i].Run, newRuns = run, append(newRuns, run)
		} else if results[i], err = tx.saveRow(run); err != nil {
			return nil, err
		}
	}
	if len(newRuns) > 0 {
		err = tx.insertSegment(newRuns)
	}
	return results, err
}

// SaveRun is [Tx.SaveRuns] for one run.
func (tx *Tx) SaveRun(run *Run) (Saved, error) {
	results, err := tx.SaveRuns([]*Run{run})
	if err != nil {
		return Saved{}, err
	}
	return results[0], nil
}

// iterateKeys yields the shortened keys of the run's records, and its own unless a record has that.
func (r *Run) iterateKeys(yield func(int64) bool) {
	hasOwnKey := !r.Key.IsZero()
	for i := range r.Records {
		key := &r.Records[i].Key
		if hasOwnKey = hasOwnKey && *key != r.Key; !key.IsZero() && !yield(shortenKey(*key)) {
			return
		}
	}
	if hasOwnKey {
		yield(shortenKey(r.Key))
	}
}

// getSessionKey need not be unique: a collision only makes a run take a row.
func getSessionKey(sessionID string) int64 { return int64(xxhash.Sum64String(sessionID)) }

// keyIndex says of each key whether it is shared: whether it occurs twice, or in a row.
type keyIndex map[int64]bool

// indexKeys returns the keys by which runs can match a stored run or each other.
func indexKeys(runs []*Run) keyIndex {
	keys := make(keyIndex, segment(runs).countItems())
	for _, run := range runs {
		for key := range run.iterateKeys {
			_, found := keys[key]
			keys[key] = found
		}
		if !run.isFromSessionFile() && run.isUnmatched() {
			keys[getSessionKey(run.SessionID)] = true
		}
	}
	for _, run := range runs {
		if _, found := keys[shortenKey(run.RootKey)]; !found && !run.RootKey.IsZero() {
			keys[shortenKey(run.RootKey)] = false
		}
	}
	return keys
}

// extractRelatedRuns gives a row to each run in a segment that has one of keys.
func (tx *Tx) extractRelatedRuns(keys keyIndex) error {
	ids, err := tx.findSegments(keys)
	for i := 0; i < len(ids) && err == nil; i++ {
		err = tx.extractRuns(ids[i], func(run *Run) (found bool) {
			for key := range run.iterateKeys {
				if _, found = keys[key]; found {
					return true
				}
			}
			_, found = keys[getSessionKey(run.SessionID)]
			return found
		})
	}
	return err
}

// findNewRuns marks the runs that can go into a segment: those from session files that match nothing, if they fill one.
func (tx *Tx) findNewRuns(runs []*Run, keys keyIndex) ([]bool, error) {
	isNew, itemCount := make([]bool, len(runs)), 0
	for i, run := range runs {
		if isNew[i] = run.Origin == OriginFile && run.isFromSessionFile(); isNew[i] {
			itemCount += run.CountItems()
		}
	}
	if itemCount < minSegmentItems {
		return make([]bool, len(runs)), nil
	}
	if err := tx.markStoredKeys(runs, keys); err != nil {
		return nil, err
	}
	for i, run := range runs {
		matches := keys[getSessionKey(run.SessionID)] || !run.RootKey.IsZero() && keys[shortenKey(run.RootKey)]
		for key := range run.iterateKeys {
			matches = matches || keys[key]
		}
		if isNew[i] && matches {
			isNew[i], itemCount = false, itemCount-run.CountItems()
		}
		if !isNew[i] { // its trace id can change, and its sub-agents, which follow it, need that
			keys[shortenKey(run.Key)] = true
		}
	}
	if itemCount < minSegmentItems {
		clear(isNew)
	}
	return isNew, nil
}

// markStoredKeys marks as shared each key that a row has, and each session that has an unmatched row.
func (tx *Tx) markStoredKeys(runs []*Run, keys keyIndex) error {
	if lastRowID, err := tx.getLastRowID(); err != nil || lastRowID == 0 {
		return err
	}
	requestKeys, runKeys := []byte("[0"), []byte(`[""`)
	for key := range keys {
		requestKeys = strconv.AppendInt(append(requestKeys, ','), key, 10)
	}
	for _, run := range runs {
		runKeys = append(hex.AppendEncode(append(runKeys, `,"`...), run.Key[:]), '"')
		if !run.RootKey.IsZero() {
			runKeys = append(hex.AppendEncode(append(runKeys, `,"`...), run.RootKey[:]), '"')
		}
	}
	var requestKey sql.NullInt64
	var runKey []byte
	var sessionID sql.NullString
	return tx.forEachRow(storedKeysQuery, []any{string(requestKeys) + "]", string(runKeys) + "]"}, []any{&requestKey, &runKey, &sessionID}, func() error {
		switch {
		case requestKey.Valid:
			keys[requestKey.Int64] = true
		case sessionID.Valid:
			keys[getSessionKey(sessionID.String)] = true
		case len(runKey) == len(event.Key{}):
			keys[shortenKey(event.Key(runKey))] = true
		}
		return nil
	})
}

const storedKeysQuery = `SELECT o.key, NULL, NULL FROM json_each(?) AS k CROSS JOIN request_owners AS o ON o.key = k.value
UNION ALL SELECT NULL, r.key, NULL FROM json_each(?) AS k CROSS JOIN runs AS r ON r.key = unhex(k.value)
UNION ALL SELECT NULL, NULL, session FROM runs INDEXED BY unmatched_runs WHERE unmatched`
