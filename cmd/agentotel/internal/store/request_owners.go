package store

import (
	"encoding/binary"
	"slices"
	"strconv"

	"github.com/agentotel/agentotel/event"
)

// insertRequestOwners makes run the owner of each of its requests that has none, and reports whether that was all of them.
func (tx *Tx) insertRequestOwners(run *Run) (ownsAll bool, err error) {
	keys, keyCount := run.formatRequestKeys()
	if keyCount == 0 {
		return true, nil
	}
	insertedCount, err := tx.execute("INSERT OR IGNORE INTO request_owners SELECT value, ? FROM json_each(?)", run.RowID, keys)
	return insertedCount == int64(keyCount), err
}

// claimRequests makes saved.Run the owner of its requests. One that another run owns stays there,
// and is removed from saved.Run, unless a stream has traced it and the owner was only read from a file.
func (tx *Tx) claimRequests(saved *Saved) error {
	run := saved.Run
	if ownsAll, err := tx.insertRequestOwners(run); err != nil || ownsAll {
		return err
	}
	keys, _ := run.formatRequestKeys()
	owners, err := tx.loadRuns("id IN (SELECT run FROM request_owners WHERE key IN (SELECT value FROM json_each(?)))", keys)
	if err != nil {
		return err
	}
	for _, owner := range owners {
		if run.Origin == OriginStream && !owner.Exported {
			err = tx.moveRequests(owner, run)
		} else {
			run.removeItemsOf(owner)
			saved.Sharing = append(saved.Sharing, owner)
		}
		if err != nil {
			return err
		}
	}
	if len(saved.Sharing) == 0 {
		return nil
	}
	owner := saved.Sharing[0]
	switch {
	case run.Origin == OriginStream:
		run.Duplicate = run.Duplicate || len(run.Records) == 0
	case len(run.Records) == 0 && saved.Previous == nil:
		saved.Run, saved.Copy = owner, true
	case owner.Origin == OriginStream && !owner.Standalone && saved.Previous == nil:
		run.TraceID = owner.TraceID // a stream showed both as one run
	}
	return nil
}

// moveRequests takes from owner the requests that run has too, and deletes owner if they were all that it had.
func (tx *Tx) moveRequests(owner, run *Run) error {
	if err := tx.deleteRun(owner); err != nil {
		return err
	}
	owner.removeItemsOf(run)
	for _, r := range []*Run{owner, run} {
		if _, err := tx.insertRequestOwners(r); err != nil {
			return err
		}
	}
	if len(owner.Records) == 0 {
		return nil
	}
	return tx.insertRun(owner)
}

// removeItemsOf removes the records and tool calls that other has too.
func (r *Run) removeItemsOf(other *Run) {
	keys, spanIDs := map[event.Key]bool{}, map[[8]byte]bool{}
	for i := range other.Records {
		keys[other.Records[i].Key] = !other.Records[i].Key.IsZero()
	}
	for i := range other.ToolCalls {
		spanIDs[other.ToolCalls[i].SpanID] = true
	}
	r.Records = slices.DeleteFunc(slices.Clone(r.Records), func(record Record) bool { return keys[record.Key] })
	r.ToolCalls = slices.DeleteFunc(slices.Clone(r.ToolCalls), func(call ToolCall) bool { return spanIDs[call.SpanID] })
	if r.Origin != OriginStream { // the run window shows what a stream's metrics counted
		r.recomputeUsage()
	}
}

// formatRequestKeys returns the keys of request_owners for the run, as a JSON array.
func (r *Run) formatRequestKeys() (array string, count int) {
	encoded := append(make([]byte, 0, 2+21*len(r.Records)), '[')
	for i := range r.Records {
		if key := &r.Records[i].Key; !key.IsZero() {
			if count++; count > 1 {
				encoded = append(encoded, ',')
			}
			encoded = strconv.AppendInt(encoded, shortenKey(*key), 10)
		}
	}
	return string(append(encoded, ']')), count
}

// shortenKey returns 63 bits of key. Among a million requests, two collide with a probability of 1 in 18 million.
func shortenKey(key event.Key) int64 { return int64(binary.BigEndian.Uint64(key[:]) >> 1) }

func (tx *Tx) releaseRequests(run *Run) (err error) {
	if keys, keyCount := run.formatRequestKeys(); keyCount > 0 {
		_, err = tx.execute("DELETE FROM request_owners WHERE key IN (SELECT value FROM json_each(?)) AND run = ?", keys, run.RowID)
	}
	return err
}
