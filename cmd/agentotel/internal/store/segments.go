package store

import (
	"database/sql"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
)

// A segment holds many runs from session files in one row of run_segments, since a row with its index
// entries costs more than parsing its run does. No run in a segment shares a key with any other stored
// run. Before one is merged or deleted it is extracted into a row of runs, so those operations see only rows.

// minSegmentItems bounds the number of segments, all of whose fingerprints each save reads.
const minSegmentItems = 500

// These estimate the size of an encoded segment.
const typicalRunBytes, typicalItemBytes = 256, 64

// segment is a decoded row of run_segments.
type segment []*Run

// code is the layout of run_segments.runs.
func (s *segment) code(c *codec) {
	codeList(c, (*[]*Run)(s), func(run **Run) {
		if c.decoding {
			*run = &Run{}
		}
		(*run).codeSummary(c)
		(*run).codeDetails(c)
	})
}

func (s segment) countItems() (itemCount int) {
	for _, run := range s {
		itemCount += run.CountItems()
	}
	return itemCount
}

func (tx *Tx) insertSegment(runs segment) error {
	itemCount := runs.countItems()
	fingerprints := make([]byte, 0, 4*itemCount)
	start, end := int64(math.MaxInt64), int64(math.MinInt64)
	for i, run := range runs {
		for key := range run.iterateKeys {
			fingerprints = binary.LittleEndian.AppendUint32(fingerprints, uint32(key))
		}
		if i == 0 || run.SessionID != runs[i-1].SessionID {
			fingerprints = binary.LittleEndian.AppendUint32(fingerprints, uint32(getSessionKey(run.SessionID)))
		}
		start, end = min(start, run.Start.UnixMilli()), max(end, run.getLastUnixMilli())
	}
	encoder := codec{data: slices.Grow(tx.store.segmentBuffer[:0], typicalRunBytes*len(runs)+typicalItemBytes*itemCount)}
	runs.code(&encoder)
	tx.store.segmentBuffer = encoder.data
	_, err := tx.execute("INSERT INTO run_segments VALUES (NULL, ?, ?, ?, ?)", start, end, fingerprints, encoder.data)
	return err
}

// forEachSegment calls visit with each segment that matches condition.
func (tx *Tx) forEachSegment(condition string, arguments []any, visit func(segment)) error {
	var id int64
	var encoded sql.RawBytes
	return tx.forEachRow("SELECT id, runs FROM run_segments WHERE "+condition, arguments, []any{&id, &encoded}, func() error {
		var runs segment
		if err := decode(encoded, runs.code); err != nil {
			return fmt.Errorf("segment %d: %w", id, err)
		}
		visit(runs)
		return nil
	})
}

// findSegments returns the ids of the segments that may have one of keys. It reads 4 bytes for each key in any segment.
func (tx *Tx) findSegments(keys keyIndex) (ids []int64, err error) {
	var filter *fingerprintSet
	var id int64
	var fingerprints sql.RawBytes
	err = tx.forEachRow("SELECT id, fingerprints FROM run_segments", nil, []any{&id, &fingerprints}, func() error {
		if filter == nil {
			filter = newFingerprintSet(keys)
		}
		if filter.containsAny(fingerprints) {
			ids = append(ids, id)
		}
		return nil
	})
	return ids, err
}

// fingerprintSet has the low 32 bits of some keys.
type fingerprintSet struct {
	values map[uint32]struct{}
	// hasLowBits spares most lookups in values.
	hasLowBits [1 << 16]bool
}

func newFingerprintSet(keys keyIndex) *fingerprintSet {
	set := &fingerprintSet{values: make(map[uint32]struct{}, len(keys))}
	for key := range keys {
		set.values[uint32(key)], set.hasLowBits[uint16(key)] = struct{}{}, true
	}
	return set
}

func (s *fingerprintSet) containsAny(fingerprints []byte) bool {
	for ; len(fingerprints) >= 4; fingerprints = fingerprints[4:] {
		if value := binary.LittleEndian.Uint32(fingerprints); s.hasLowBits[uint16(value)] {
			if _, found := s.values[value]; found {
				return true
			}
		}
	}
	return false
}

// extractRuns moves the runs that match from a segment to rows. usage_totals does not change.
func (tx *Tx) extractRuns(segmentID int64, matches func(*Run) bool) error {
	var extracted, remaining segment
	err := tx.forEachSegment("id = ?", []any{segmentID}, func(runs segment) {
		for _, run := range runs {
			if matches(run) {
				extracted = append(extracted, run)
			} else {
				remaining = append(remaining, run)
			}
		}
	})
	if err != nil || len(extracted) == 0 {
		return err
	}
	if _, err := tx.execute("DELETE FROM run_segments WHERE id = ?", segmentID); err != nil {
		return err
	}
	if remaining.countItems() < minSegmentItems {
		extracted = append(extracted, remaining...)
	} else if err := tx.insertSegment(remaining); err != nil {
		return err
	}
	for _, run := range extracted {
		if run.RowID, err = tx.allocateRowID(); err != nil {
			return err
		}
		if _, err := tx.insertRequestOwners(run); err != nil {
			return err
		}
		if err := tx.insertRow(run); err != nil {
			return err
		}
	}
	return nil
}
