package importer

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/agentotel/agentotel/buffer"
	"github.com/agentotel/agentotel/cmd/agentotel/internal/store"
	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/internal/otelenv"
	"github.com/agentotel/agentotel/internal/otlp"
)

// SendOptions say how [Import] sends.
type SendOptions struct {
	// DryRun sends and stores nothing. Force also sends what the destination has acknowledged.
	DryRun, Force bool
	// IdleTimeout is how long to wait for a backend that accepts nothing.
	IdleTimeout time.Duration
}

// errSendingStopped ends the read when the backend accepts nothing more.
var errSendingStopped = errors.New("sending has stopped")

type importer struct {
	*scanner
	SendOptions
	// destinationID and legacyDestinationID are empty in a dry run without a destination.
	destinationID, legacyDestinationID string
	sender                             *sender // nil in a dry run

	// seenRuns has the keys of the runs that this import has counted.
	seenRuns map[event.Key]bool
	// runsOnCalls has the sub-agents whose usage the destination has on a tool's span. Their own files can be read later.
	runsOnCalls map[event.Key]bool
	// queuedSpans has the spans of the current batch, which the store does not list as delivered yet.
	queuedSpans map[spanIdentity]store.Delivery
}

type spanIdentity struct {
	traceID [16]byte
	spanID  [8]byte
}

// Import stores the runs of the session files, and sends what the destination lacks of them.
// The error says that something was not read or not delivered.
func Import(ctx context.Context, options Options, sendOptions SendOptions) (totals Totals, err error) {
	destination := options.Settings.Destination(otlp.Traces)
	if destination == nil && !sendOptions.DryRun {
		return totals, errors.New("traces are disabled by --export=false, OTEL_SDK_DISABLED or OTEL_TRACES_EXPORTER; --dry-run prints the totals")
	}
	open := openLockedStore
	if sendOptions.DryRun {
		open = openScratchStore
	}
	runs, closeStore, err := open(ctx, options.Settings.StateDir)
	if err != nil {
		return totals, err
	}
	defer func() { err = errors.Join(err, closeStore()) }()
	runs.OnMessage = options.OnMessage
	return importFiles(ctx, runs, destination, options, sendOptions)
}

// openLockedStore waits for any other import, which would send the same spans.
func openLockedStore(ctx context.Context, stateDirectory string) (_ *store.Store, closeStore func() error, _ error) {
	if err := os.MkdirAll(stateDirectory, 0o700); err != nil {
		return nil, nil, err
	}
	lock := flock.New(filepath.Join(stateDirectory, "import.lock"))
	if _, err := lock.TryLockContext(ctx, 50*time.Millisecond); err != nil {
		return nil, nil, err
	}
	runs := store.New(stateDirectory)
	return runs, func() error { return errors.Join(runs.Close(), lock.Unlock()) }, nil
}

func openScratchStore(_ context.Context, stateDirectory string) (_ *store.Store, closeStore func() error, _ error) {
	directory, err := os.MkdirTemp("", "agentotel-dry-run-")
	if err != nil {
		return nil, nil, err
	}
	runs, err := store.NewScratchCopy(stateDirectory, directory)
	if err != nil {
		return nil, nil, errors.Join(err, os.RemoveAll(directory))
	}
	return runs, func() error { return errors.Join(runs.Close(), os.RemoveAll(directory)) }, nil
}

func importFiles(ctx context.Context, runs *store.Store, destination *otelenv.Destination, options Options, sendOptions SendOptions) (Totals, error) {
	im := &importer{SendOptions: sendOptions, seenRuns: map[event.Key]bool{}, runsOnCalls: map[event.Key]bool{}}
	if destination != nil {
		im.destinationID, im.legacyDestinationID = destination.ID(), destination.Version1ID()
	}
	var err error
	if im.scanner, err = newScanner(runs, "import "+im.destinationID, options); err != nil {
		return Totals{}, err
	}
	im.reader.keepEvents, im.commitBatch = true, func(b *batch) error { return im.importBatch(ctx, b) }
	im.ignoresEarlierReads = im.Force
	if !im.DryRun {
		im.sender = newSender(ctx, options.Settings.OTel, destination, im.IdleTimeout)
	}
	if err = im.scanFiles(ctx); errors.Is(err, errSendingStopped) {
		err = ctx.Err() // the sender reports the rest
	}
	if im.sender != nil {
		var sendErr error
		im.totals.Spans, sendErr = im.sender.close()
		err = errors.Join(err, sendErr)
	}
	if im.totals.Unreadable > 0 {
		err = errors.Join(err, fmt.Errorf("%d of %d files could not be read", im.totals.Unreadable, im.totals.Unreadable+im.totals.Files))
	}
	return im.totals, err
}

// importBatch stores the runs, sends them, and then records what was acknowledged.
// No transaction is open while it waits for the backend.
func (im *importer) importBatch(ctx context.Context, b *batch) error {
	states := make([]deliveryState, len(b.runs))
	err := im.store.Update(ctx, func(tx *store.Tx) error {
		results, err := tx.SaveRuns(b.listRows())
		for i := 0; i < len(results) && err == nil; i++ {
			states[i], err = im.loadDeliveryState(tx, b.runs[i].row, results[i])
		}
		return err
	})
	if err != nil {
		return err
	}
	im.queuedSpans = map[spanIdentity]store.Delivery{}
	for i, run := range b.runs {
		im.importRun(run, &states[i])
	}
	delivered, isComplete := im.waitForDelivery()
	for _, run := range b.runs {
		run.file.mustReadAgain = run.file.mustReadAgain || !isComplete
	}
	// An interrupted import still records its acknowledgements.
	err = im.store.Update(context.WithoutCancel(ctx), func(tx *store.Tx) error {
		return errors.Join(tx.AddDeliveredSpans(im.destinationID, delivered), im.saveFileStates(tx, b))
	})
	if err == nil && im.sender != nil && im.sender.stopped {
		return errSendingStopped
	}
	return err
}

// waitForDelivery returns the batch's acknowledged spans, which in a dry run are all of them.
func (im *importer) waitForDelivery() (delivered []buffer.DeliveredSpan, isComplete bool) {
	if im.sender != nil {
		return im.sender.flush()
	}
	for span, state := range im.queuedSpans {
		delivered = append(delivered, buffer.DeliveredSpan{TraceID: span.traceID, SpanID: span.spanID, Incomplete: state == store.DeliveredIncomplete})
	}
	return delivered, true
}

func (im *importer) importRun(run batchRun, state *deliveryState) {
	row, file := run.row, run.file
	if run.run.UsageReportedByCall && !im.Force && state.isDeliveredOnCall(im.runsOnCalls[run.run.Parent.Run]) {
		im.runsOnCalls[row.Key] = true
	}
	result := im.checkRun(row, state, &file.previousRun)
	if result == resultSent {
		var err error
		if result, err = im.sendMissingSpans(run.readRun, state); err != nil {
			file.mustReadAgain = true
			im.reportUnreadable(file.path, err)
			return
		}
	}
	file.mustReadAgain = file.mustReadAgain || result == resultInProgress
	if row.Standalone {
		return
	}
	if file.previousRun = *state; im.seenRuns[row.Key] {
		result = resultCopy
	}
	if result != resultCopy && !run.isRepeated {
		file.newRunCount++
	}
	im.seenRuns[row.Key] = true
	im.totals.countRun(result)
}
