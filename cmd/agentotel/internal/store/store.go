// Package store is the run store: one SQLite database in the state directory, shared by all
// of the user's agentotel processes.
//
// It holds runs with their usage and tool calls, the spans that each destination has
// acknowledged, how far each session file has been read, and named values. It holds no content and no path.
package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/agentotel/agentotel/cmd/agentotel/internal/watchdog"
)

// FileName is the database's name in the state directory.
const FileName = "runs.db"

// Store is the run store of one state directory. It is safe for concurrent use.
// Every method that takes a context can block on the file system.
type Store struct {
	directory string
	// path is that of the database, which is outside directory for a scratch copy.
	path string
	// OnMessage is told when a corrupt database is replaced. Set it before the first transaction.
	OnMessage func(string)
	// OnSave is called at the end of each transaction that saved live runs, with those that ended
	// in it, in order. afterCommit may be nil. Set OnSave before the first transaction.
	OnSave func(tx *Tx, ended []*Run) (afterCommit func())

	// semaphore serializes this process's transactions, and guards the fields below.
	semaphore  chan struct{}
	db         *sql.DB
	connection *sql.Conn
	statements map[string]*sql.Stmt
	owner      owner
	// segmentBuffer is reused to encode segments.
	segmentBuffer []byte
}

// New returns the store in stateDirectory. It does no I/O: the first transaction opens or creates the database.
func New(stateDirectory string) *Store {
	return &Store{
		directory: stateDirectory, path: filepath.Join(stateDirectory, FileName),
		OnMessage: func(string) {}, semaphore: make(chan struct{}, 1), owner: newOwner(stateDirectory),
	}
}

// View calls read in a read transaction, which no writer blocks.
func (s *Store) View(ctx context.Context, read func(*Tx) error) error {
	return s.runTransaction(ctx, "BEGIN", read)
}

// Update calls write in a write transaction, and commits unless it returns an error.
// Other processes wait for it, so write must do no other I/O.
func (s *Store) Update(ctx context.Context, write func(*Tx) error) error {
	return s.runWriteTransaction(ctx, func(tx *Tx) error {
		if err := tx.closeAbandonedRuns(); err != nil {
			return err
		}
		return write(tx)
	})
}

// runWriteTransaction is [Store.Update] without its check of each open run's owner.
func (s *Store) runWriteTransaction(ctx context.Context, write func(*Tx) error) error {
	var afterCommit func()
	err := s.runTransaction(ctx, "BEGIN IMMEDIATE", func(tx *Tx) error {
		if err := write(tx); err != nil {
			return err
		}
		if err := tx.writeTotals(); err != nil {
			return err
		}
		if s.OnSave != nil && tx.savedLiveRun {
			afterCommit = s.OnSave(tx, tx.endedRuns)
		}
		return tx.writeTotals()
	})
	if err == nil && afterCommit != nil {
		afterCommit()
	}
	return err
}

func (s *Store) runTransaction(ctx context.Context, begin string, body func(*Tx) error) error {
	select {
	case s.semaphore <- struct{}{}:
		defer func() { <-s.semaphore }()
	case <-ctx.Done():
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if s.connection == nil {
		if err := s.open(ctx); err != nil {
			return s.describeError(err)
		}
	}
	return s.describeError((&Tx{store: s}).run(begin, body))
}

func (s *Store) describeError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("run store %s: %w", s.path, err)
}

// CloseWithin is [Store.Close] for a process that must exit when ctx ends, even if the store is hung.
func (s *Store) CloseWithin(ctx context.Context) {
	_, _ = watchdog.Call(ctx, s.Close) // every transaction has been committed or reported
}

// Close closes the database. This process's open runs count as incomplete from then on.
func (s *Store) Close() error {
	s.semaphore <- struct{}{}
	defer func() { <-s.semaphore }()
	return s.describeError(errors.Join(s.disconnect(), s.owner.release()))
}
