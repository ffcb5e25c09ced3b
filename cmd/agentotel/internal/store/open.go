package store

import (
	"context"
	"database/sql"
	_ "embed"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// schemaVersion is the database's user_version. It rises with any change that an older program would misread.
const schemaVersion = 2

//go:embed schema.sql
var schema string

const (
	// lockTimeout is far longer than any transaction. A process that holds a lock for that long has been stopped.
	lockTimeout      = 10 * time.Second
	lockPollInterval = 2 * time.Millisecond
)

// checkpointPages is a quarter of the default, so that most of a scan is flushed while it is still reading, and not at its exit.
const checkpointPages = 250

var errNoSchema = errors.New("the database has no schema")

// NewScratchCopy returns a copy of the store in stateDirectory, for a dry run. The copy is
// in scratchDirectory, which the caller removes. The original is neither changed nor created.
func NewScratchCopy(stateDirectory, scratchDirectory string) (*Store, error) {
	original, scratch := New(stateDirectory), New(stateDirectory)
	scratch.path = filepath.Join(scratchDirectory, FileName)
	err := original.connect(false)
	if errors.Is(err, errNoSchema) {
		return scratch, nil
	} else if err != nil {
		return nil, original.describeError(err)
	}
	_, err = (&Tx{store: original}).execute("VACUUM INTO ?", scratch.path)
	return scratch, errors.Join(original.describeError(err), original.Close())
}

func (s *Store) open(ctx context.Context) error {
	if s.directory == "" {
		return errors.New("there is no state directory")
	}
	err := s.connect(false)
	if errors.Is(err, errNoSchema) || isCorrupt(err) {
		err = s.create(ctx)
	}
	return err
}

// create holds a file lock, since SQLite does not wait for a concurrent change of the journal mode.
func (s *Store) create(ctx context.Context) error {
	if err := os.MkdirAll(filepath.Dir(s.path), 0o700); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, lockTimeout)
	defer cancel()
	lock := flock.New(s.path + ".lock")
	if _, err := lock.TryLockContext(ctx, lockPollInterval); err != nil {
		return fmt.Errorf("lock %s: %w", lock.Path(), err)
	}
	defer func() { _ = lock.Unlock() }()

	err := s.connect(true)
	if !isCorrupt(err) {
		return err
	}
	for _, suffix := range []string{"-wal", "-shm", ""} {
		if err := os.Rename(s.path+suffix, s.path+".corrupt"+suffix); err != nil && !errors.Is(err, os.ErrNotExist) {
			return err
		}
	}
	s.OnMessage(fmt.Sprintf("%v; it is kept as %s.corrupt, and a new store is started", s.describeError(err), FileName))
	return s.connect(true)
}

// connect returns [errNoSchema] for a missing or empty database, unless createSchema is true.
func (s *Store) connect(createSchema bool) (err error) {
	if _, err := os.Stat(s.path); errors.Is(err, os.ErrNotExist) {
		if !createSchema {
			return errNoSchema
		}
		// SQLite gives the journal files the permissions of the database file.
		if err := os.WriteFile(s.path, nil, 0o600); err != nil {
			return err
		}
	}
	defer func() {
		if err != nil {
			_ = s.disconnect()
		}
	}()
	if s.db, err = sql.Open("sqlite", formatDataSourceName(s.path)); err != nil {
		return err
	}
	if s.connection, err = s.db.Conn(context.Background()); err != nil {
		return err
	}
	s.statements = map[string]*sql.Stmt{}
	tx := &Tx{store: s}
	var version int
	switch err := tx.scanRow("PRAGMA user_version", nil, &version); {
	case err != nil || version == schemaVersion:
		return err
	case version > schemaVersion:
		return fmt.Errorf("written by a newer agentotel (schema version %d; this one reads %d)", version, schemaVersion)
	case !createSchema:
		return errNoSchema
	}
	// Without synchronous=OFF, the change of the journal mode costs the first run several disk flushes.
	if _, err := tx.execute("PRAGMA synchronous=OFF; PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL"); err != nil {
		return err
	}
	return tx.run("BEGIN IMMEDIATE", func(tx *Tx) error {
		if _, err := tx.execute(fmt.Sprintf("%s PRAGMA user_version=%d", schema, schemaVersion)); err != nil {
			return err
		}
		return tx.migrateSentLogs()
	})
}

func formatDataSourceName(path string) string {
	location := url.URL{
		Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"),
		RawQuery: fmt.Sprintf("_busy_timeout=%d&_synchronous=NORMAL&_pragma=temp_store(MEMORY)&_pragma=wal_autocheckpoint(%d)", lockTimeout.Milliseconds(), checkpointPages),
	}
	return location.String()
}

func (s *Store) disconnect() (err error) {
	for _, statement := range s.statements {
		err = errors.Join(err, statement.Close())
	}
	if s.connection != nil {
		err = errors.Join(err, s.connection.Close())
	}
	if s.db != nil {
		err = errors.Join(err, s.db.Close())
	}
	s.db, s.connection, s.statements = nil, nil, nil
	return err
}

func isCorrupt(err error) bool {
	failure, ok := errors.AsType[*sqlite.Error](err)
	return ok && (failure.Code()&0xff == sqlite3.SQLITE_CORRUPT || failure.Code()&0xff == sqlite3.SQLITE_NOTADB)
}
