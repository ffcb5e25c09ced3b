// Package importer reads agents' session files into the run store, and sends their runs as traces.
//
// [Scan] only stores. [Import] also sends each span that the destination has not
// acknowledged, under the ids that its run was first traced with. Neither sends metrics.
package importer

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/agentotel/agentotel/cmd/agentotel/internal/replay"
	"github.com/agentotel/agentotel/cmd/agentotel/internal/settings"
	"github.com/agentotel/agentotel/cmd/agentotel/internal/store"
	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/internal/textutil"
	"github.com/agentotel/agentotel/source"
)

// scanReader is the reader's name under which [Scan] stores file states.
const scanReader = "usage"

// Options say what to read.
type Options struct {
	Settings *settings.Settings
	Sources  []source.SessionSource
	// Paths are files and directories. Without any, the default directories in Environment are read.
	Paths       []string
	Environment source.Environment
	// ProgramVersion makes a new release read every file again, since its parsers and prices can differ.
	ProgramVersion string
	// OnMessage is told of each file that cannot be read, or only in part.
	OnMessage func(string)
	// OnProgress is called after each file.
	OnProgress func(doneCount, fileCount int)
}

// batch is what one transaction stores.
type batch struct {
	runs      []batchRun
	itemCount int
	// files are those whose last run is in this batch or an earlier one.
	files []*fileProgress
}

func (b *batch) listRows() []*store.Run {
	rows := make([]*store.Run, len(b.runs))
	for i, run := range b.runs {
		rows[i] = run.row
	}
	return rows
}

type batchRun struct {
	*readRun
	file *fileProgress
}

// fileProgress is what the consumer knows of a file.
type fileProgress struct {
	*fileRead
	// mustReadAgain keeps the file's state from being stored.
	mustReadAgain bool
	// newRunCount counts the runs that this read is the first to emit, and repeatedRunCount the others.
	newRunCount, repeatedRunCount int
	// previousRun describes the last run, which decides for the standalone spans after it.
	previousRun deliveryState
}

// scanner reads files in batches.
type scanner struct {
	Options
	store  *store.Store
	reader reader
	// readerName is the name under which file states are stored.
	readerName  string
	commitBatch func(*batch) error
	// ignoresEarlierReads makes it read every file whole, and store pruned runs again.
	ignoresEarlierReads bool
	// pruneTime is the time by which a run must not have ended to be stored.
	pruneTime time.Time

	totals Totals
	batch  batch
}

// Scan stores what is new in the session files. A file that cannot be read is reported to OnMessage, and is no error.
func Scan(ctx context.Context, runs *store.Store, options Options) error {
	s, err := newScanner(runs, scanReader, options)
	if err != nil {
		return err
	}
	s.commitBatch = func(b *batch) error {
		rows := b.listRows()
		defer func() {
			for _, row := range rows {
				replay.ReleaseRow(row)
			}
		}()
		return runs.Update(ctx, func(tx *store.Tx) error {
			if _, err := tx.SaveRuns(rows); err != nil {
				return err
			}
			return s.saveFileStates(tx, b)
		})
	}
	return s.scanFiles(ctx)
}

func newScanner(runs *store.Store, readerName string, options Options) (*scanner, error) {
	replayer, err := replay.New(options.Settings)
	digest := event.NewKey(options.ProgramVersion, fmt.Sprint(options.Settings.Prices)).String()[:8]
	return &scanner{
		Options: options, store: runs, readerName: readerName,
		reader: reader{sources: options.Sources, environment: options.Environment, replayer: replayer, settingsDigest: digest},
	}, err
}

func (s *scanner) loadEarlierReads(ctx context.Context) error {
	return s.store.View(ctx, func(tx *store.Tx) (err error) {
		if s.pruneTime, err = tx.GetPruneTime(); err == nil {
			s.reader.states, err = tx.ListFileStates(s.readerName)
		}
		return err
	})
}

func (s *scanner) saveFileStates(tx *store.Tx, b *batch) error {
	states := make(map[store.FileID]*store.FileState, len(b.files))
	for _, file := range b.files {
		if file.state.RunCount = file.previous.RunCount + file.newRunCount; !file.mustReadAgain {
			states[file.id] = &file.state
		}
	}
	return tx.SetFileStates(s.readerName, states)
}

func (s *scanner) scanFiles(ctx context.Context) error {
	roots := listRoots(s.Paths, s.Sources, s.Environment)
	var loading errgroup.Group
	if !s.ignoresEarlierReads {
		loading.Go(func() error { return s.loadEarlierReads(ctx) })
	}
	// Opening the store can print a message too, so these wait until it is open.
	var listErrors []fs.PathError
	files, doneCount := listFiles(roots, func(path string, err error) { listErrors = append(listErrors, fs.PathError{Path: path, Err: err}) }), 0
	if err := loading.Wait(); err != nil {
		return err
	}
	for _, failure := range listErrors {
		s.reportUnreadable(failure.Path, failure.Err)
	}
	err := s.reader.readFiles(ctx, files, func(read *fileRead) error {
		if err := s.consumeFile(ctx, read); err != nil {
			return err
		}
		doneCount++
		s.OnProgress(doneCount, len(files))
		return nil
	})
	if err != nil {
		return err
	}
	for _, root := range roots {
		if !root.hasSession && root.defaultOf == nil {
			s.reportUnreadable(root.path, errors.New("contains no session file or saved stream"))
		}
	}
	return s.flushBatch()
}

func (s *scanner) consumeFile(ctx context.Context, read *fileRead) error {
	file := &fileProgress{fileRead: read}
	for chunk := range read.chunks {
		for _, run := range chunk {
			if !run.row.End().After(s.pruneTime) {
				s.totals.Pruned++
				continue
			}
			s.batch.runs, s.batch.itemCount = append(s.batch.runs, batchRun{run, file}), s.batch.itemCount+run.row.CountItems()
			if run.isRepeated && !run.row.Standalone {
				file.repeatedRunCount++
			}
		}
		if s.batch.itemCount >= maxBatchItems {
			if err := s.flushBatch(); err != nil {
				return err
			}
		}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	s.countFile(file)
	if read.err == nil && !read.unchanged {
		s.batch.files = append(s.batch.files, file)
	}
	return nil
}

func (s *scanner) countFile(file *fileProgress) {
	for _, root := range file.roots {
		root.hasSession = root.hasSession || file.isNamed || file.state.Source != ""
	}
	switch {
	case errors.Is(file.err, fs.ErrNotExist) && !file.isNamed: // the agent has deleted it since it was listed
	case file.err != nil:
		s.reportUnreadable(file.path, file.err)
	case file.state.Source == "":
		s.totals.OtherFiles++
	default:
		s.totals.Files++
		s.totals.SentBefore += max(0, file.previous.RunCount-file.repeatedRunCount)
		if skippedCount := file.counts.Malformed + file.counts.Oversized; skippedCount > 0 {
			s.OnMessage(fmt.Sprintf("%s: skipped %s of %d: not a whole JSON object, or over 64 MiB",
				file.path, textutil.Pluralize(skippedCount, "line"), file.counts.Lines))
		}
	}
}

func (s *scanner) flushBatch() error {
	full := s.batch
	if s.batch = (batch{}); len(full.runs)+len(full.files) == 0 {
		return nil
	}
	return s.commitBatch(&full)
}

func (s *scanner) reportUnreadable(path string, err error) {
	if failure, ok := errors.AsType[*fs.PathError](err); ok && failure.Path == path {
		err = failure.Err
	}
	s.totals.Unreadable++
	s.OnMessage(fmt.Sprintf("%s: %v", path, err))
}
