package store

import (
	"errors"
	"os"
	"slices"

	"github.com/agentotel/agentotel/event"
)

// Saved is the result of [Tx.SaveRuns] for one run.
type Saved struct {
	// Run is the run as stored. If Copy is true, it is the run that counts the requests.
	Run *Run
	// Previous is the run as it was stored before, or nil.
	Previous *Run
	// Root is the top-level run of a sub-agent, without its records, or nil.
	Root *Run
	// Copy says that nothing was stored, because all of the run's requests count in runs with other keys.
	Copy bool
	// Sharing lists the other runs that count some of the run's requests.
	Sharing []*Run
}

// saveRow saves run as a row. No run in a segment may share a key with it.
func (tx *Tx) saveRow(run *Run) (Saved, error) {
	incoming := *run
	if err := tx.prepareRun(&incoming); err != nil {
		return Saved{}, err
	}
	stored, err := tx.findStoredRuns(&incoming)
	if err != nil {
		return Saved{}, err
	}
	saved := Saved{Run: &incoming, Root: incoming.root}
	for _, previous := range stored {
		if err := tx.deleteRun(previous); err != nil {
			return saved, err
		}
		saved.Run, saved.Previous = mergeRuns(previous, saved.Run), previous
	}
	if saved.Previous == nil {
		if saved.Run.RowID, err = tx.allocateRowID(); err != nil {
			return saved, err
		}
	}
	if saved.Run.Duplicate {
		saved.Run.Records = slices.DeleteFunc(saved.Run.Records, func(record Record) bool { return record.Key.IsZero() || record.isStreamTotal() })
	}
	if err := tx.claimRequests(&saved); err != nil || saved.Copy {
		return saved, err
	}
	if run.Origin != OriginFile {
		tx.savedLiveRun = true
		if previous := saved.Previous; !saved.Run.Open && !run.Standalone && (previous == nil || previous.Open || !previous.Exported) {
			tx.endedRuns = append(tx.endedRuns, saved.Run)
		}
	}
	return saved, tx.insertRun(saved.Run)
}

// isFromSessionFile is for a run that has not been stored.
func (r *Run) isFromSessionFile() bool { return r.Origin != OriginStream && !r.FromSavedStream }

// prepareRun sets the fields that follow from the run's origin, and replaces Records with a copy.
func (tx *Tx) prepareRun(run *Run) error {
	run.Spans, run.readFromFile = nil, run.isFromSessionFile()
	run.Records = removeRepeatedRecords(run.Records)
	run.Exported = run.Exported || run.Origin == OriginStream
	if !run.readFromFile {
		for i := range run.Records {
			record := &run.Records[i]
			if record.streamed = true; record.isStreamTotal() {
				run.streamTotalTokens = max(1, run.Usage.Input+run.Usage.Output)
			}
		}
	}
	if run.Origin != OriginFile {
		run.ownerID, run.PID = tx.store.owner.id, os.Getpid()
		if err := tx.store.owner.acquire(); err != nil {
			return err
		}
	}
	if run.RootKey.IsZero() {
		return nil
	}
	return tx.forEachRun("key = ?", []any{run.RootKey[:]}, false, func(root *Run) error {
		run.TraceID, run.root = root.TraceID, root
		return nil
	})
}

// removeRepeatedRecords returns a copy of records with the most accurate one for each key.
func removeRepeatedRecords(records []Record) []Record {
	unique := make([]Record, 0, len(records))
	indexes := make(map[event.Key]int, len(records))
	for _, record := range records {
		if i, found := indexes[record.Key]; !found || record.Key.IsZero() {
			indexes[record.Key], unique = len(unique), append(unique, record)
		} else if isMoreAccurate(&record, &unique[i]) {
			unique[i] = record
		}
	}
	return unique
}

func (tx *Tx) getLastRowID() (_ int64, err error) {
	if tx.lastRowID == 0 {
		err = tx.scanRow("SELECT coalesce(max(id), 0) FROM runs", nil, &tx.lastRowID)
	}
	return tx.lastRowID, err
}

func (tx *Tx) allocateRowID() (int64, error) {
	if _, err := tx.getLastRowID(); err != nil {
		return 0, err
	}
	tx.lastRowID++
	return tx.lastRowID, nil
}

// getLastUnixMilli returns the end of the run or of its last record, so that a query by period finds every item.
func (r *Run) getLastUnixMilli() int64 {
	end := r.End().UnixMilli()
	for i := range r.Records {
		end = max(end, r.Records[i].Time.UnixMilli())
	}
	return end
}

func (tx *Tx) insertRun(run *Run) error {
	tx.changeTotals(run, 1)
	return tx.insertRow(run)
}

func (tx *Tx) insertRow(run *Run) error {
	var key any
	if !run.Key.IsZero() && !run.Duplicate {
		key = run.Key[:]
	}
	_, err := tx.execute("INSERT INTO runs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
		run.RowID, key, run.Start.UnixMilli(), run.getLastUnixMilli(), run.Service, run.Source, run.Project, run.SessionID,
		int64(run.Outcome), int64(run.Origin), run.Nested, run.Standalone, run.Open, run.isUnmatched(),
		encode(run.codeSummary), encode(run.codeDetails))
	return err
}

// deleteRun needs the run's details.
func (tx *Tx) deleteRun(run *Run) error {
	if _, err := tx.getLastRowID(); err != nil { // the id must not be allocated again while the run is being replaced
		return err
	}
	tx.changeTotals(run, -1)
	_, err := tx.execute("DELETE FROM runs WHERE id = ?", run.RowID)
	return errors.Join(err, tx.releaseRequests(run))
}
