package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/agentotel/agentotel/buffer"
	"github.com/agentotel/agentotel/internal/textutil"
	"github.com/agentotel/agentotel/internal/worker"
)

const (
	// These bound the memory that waits for a store that is slow or hung: about 8 MB and 3 MB.
	maxQueuedBytes          = 8 << 20
	maxQueuedDeliveredSpans = 1 << 17
	// maxBatchRuns bounds how long other processes wait for one transaction.
	maxBatchRuns = 500
	// writeInterval lets what arrives in quick succession share a transaction.
	writeInterval = 20 * time.Millisecond
	retryInterval = time.Second
)

// WriterConfig sets up a [Writer].
type WriterConfig struct {
	// Destination is the id of the trace destination, or empty if spans are not sent.
	Destination string
}

// Writer saves live runs and acknowledgements in the background. Only Close waits for the store.
type Writer struct {
	store  *Store
	config WriterConfig
	worker *worker.Worker
	// hasCheckedOwners is used only by the worker.
	hasCheckedOwners bool

	mu             sync.Mutex
	runs           []queuedRun
	queuedBytes    int
	deliveredSpans []buffer.DeliveredSpan
	droppedCount   int
	lastError      error
}

// queuedRun is one version of a run. rowID is shared by all versions, and only the worker uses it.
type queuedRun struct {
	run   *Run
	rowID *int64
}

func (q queuedRun) estimateBytes() int { return 800 + 150*len(q.run.Records) + 70*len(q.run.ToolCalls) }

// NewWriter starts a writer. It does no I/O before there is something to save.
func (s *Store) NewWriter(config WriterConfig) *Writer {
	w := &Writer{store: s, config: config}
	w.worker = worker.Start(w.writeQueued)
	return w
}

// AddDeliveredSpans records that the writer's destination has acknowledged spans.
// What finds no room is sent again by an import, under the same ids.
func (w *Writer) AddDeliveredSpans(spans []buffer.DeliveredSpan) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.deliveredSpans) < maxQueuedDeliveredSpans {
		w.deliveredSpans = append(w.deliveredSpans, spans...)
		w.worker.Wake()
	}
}

// addRun skips an open run's progress while the queue is long, since a later version replaces it.
func (w *Writer) addRun(queued queuedRun) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case queued.run.Open && w.queuedBytes > maxQueuedBytes/8:
	case w.queuedBytes > maxQueuedBytes:
		w.droppedCount++
	default:
		w.runs, w.queuedBytes = append(w.runs, queued), w.queuedBytes+queued.estimateBytes()
		w.worker.Wake()
	}
}

// getBatch returns the head of the queues, which stays in them until it has been committed.
func (w *Writer) getBatch() ([]queuedRun, []buffer.DeliveredSpan) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.runs[:min(len(w.runs), maxBatchRuns)], w.deliveredSpans
}

func (w *Writer) completeBatch(runCount, spanCount int, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.lastError = err; err != nil {
		return
	}
	for _, queued := range w.runs[:runCount] {
		w.queuedBytes -= queued.estimateBytes()
	}
	clear(w.runs[:runCount])
	w.runs, w.deliveredSpans = w.runs[runCount:], w.deliveredSpans[spanCount:]
}

func (w *Writer) writeQueued() (rest time.Duration, failed bool) {
	for {
		runs, spans := w.getBatch()
		if len(runs)+len(spans) == 0 {
			return writeInterval, false
		}
		err := w.writeBatch(runs, spans)
		if w.completeBatch(len(runs), len(spans), err); err != nil {
			return retryInterval, true
		}
		if len(runs) < maxBatchRuns {
			return writeInterval, false
		}
	}
}

func (w *Writer) writeBatch(runs []queuedRun, spans []buffer.DeliveredSpan) error {
	latest := map[*int64]*Run{}
	for _, queued := range runs {
		latest[queued.rowID] = queued.run
	}
	var rows []*Run
	var rowIDs []*int64
	for _, queued := range runs {
		if latest[queued.rowID] == queued.run {
			queued.run.RowID = *queued.rowID
			rows, rowIDs = append(rows, queued.run), append(rowIDs, queued.rowID)
		}
	}
	var results []Saved // valid only after the commit
	// A check of every open run in each save would make the work of concurrent agents quadratic. Readers check for themselves.
	update := w.store.runWriteTransaction
	if !w.hasCheckedOwners {
		update, w.hasCheckedOwners = w.store.Update, true
	}
	err := update(context.Background(), func(tx *Tx) (err error) {
		if results, err = tx.SaveRuns(rows); err != nil {
			return err
		}
		return tx.AddDeliveredSpans(w.config.Destination, spans)
	})
	if err == nil {
		for i, saved := range results {
			*rowIDs[i] = saved.Run.RowID
		}
	}
	return err
}

// Close saves what is queued, until ctx ends. The error counts the runs that were not saved. It does not close the store.
func (w *Writer) Close(ctx context.Context) error {
	select {
	case <-w.worker.Finish():
	case <-ctx.Done():
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	lostCount := w.droppedCount
	for _, queued := range w.runs {
		if !queued.run.Open {
			lostCount++
		}
	}
	cause := cmp.Or(w.lastError, w.store.describeError(cmp.Or(ctx.Err(), errors.New("the write queue was full"))))
	switch {
	case lostCount > 0:
		return fmt.Errorf("%s not recorded: %w", textutil.Pluralize(lostCount, "run"), cause)
	case len(w.deliveredSpans) > 0:
		return fmt.Errorf("the delivery of %s was not recorded: %w", textutil.Pluralize(len(w.deliveredSpans), "span"), cause)
	}
	return nil
}
