package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
)

// Tx is a transaction. It is valid only during the call that received it.
type Tx struct {
	store *Store

	// These collect the effects of saved runs until the commit.
	totalChanges map[totalKey]*Totals
	savedLiveRun bool
	endedRuns    []*Run
	lastRowID    int64
}

func (tx *Tx) run(begin string, body func(*Tx) error) error {
	if _, err := tx.execute(begin); err != nil {
		return err
	}
	err := body(tx)
	if err == nil {
		_, err = tx.execute("COMMIT")
	}
	if err != nil {
		_, _ = tx.execute("ROLLBACK") // fails if SQLite has already rolled back
	}
	return err
}

// prepare compiles each query once for the connection. Statements take no
// context, since the driver starts a goroutine for each one that can be cancelled.
func (tx *Tx) prepare(query string) (*sql.Stmt, error) {
	if statement := tx.store.statements[query]; statement != nil {
		return statement, nil
	}
	statement, err := tx.store.connection.PrepareContext(context.Background(), query)
	if err == nil {
		tx.store.statements[query] = statement
	}
	return statement, err
}

func (tx *Tx) execute(query string, arguments ...any) (changedRows int64, err error) {
	statement, err := tx.prepare(query)
	if err != nil {
		return 0, err
	}
	result, err := statement.Exec(arguments...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

// rowsPerStatement is how many rows [Tx.executeForRows] binds at once. Running a statement costs more than one row in it.
const rowsPerStatement = 32

// executeForRows runs query, whose %s stands for the list after VALUES, for each columnCount of values.
func (tx *Tx) executeForRows(query string, columnCount int, values []any) (err error) {
	row := "(?" + strings.Repeat(",?", columnCount-1) + ")"
	for _, rowCount := range []int{rowsPerStatement, 1} {
		valueCount := rowCount * columnCount
		if len(values) < valueCount {
			continue
		}
		statement := fmt.Sprintf(query, row+strings.Repeat(","+row, rowCount-1))
		for ; len(values) >= valueCount && err == nil; values = values[valueCount:] {
			_, err = tx.execute(statement, values[:valueCount]...)
		}
	}
	return err
}

// errStopIteration ends [Tx.forEachRow] without an error.
var errStopIteration = errors.New("stop iteration")

// forEachRow scans each row of query into columns and calls visit, which must not run the same query.
func (tx *Tx) forEachRow(query string, arguments, columns []any, visit func() error) error {
	statement, err := tx.prepare(query)
	if err != nil {
		return err
	}
	rows, err := statement.Query(arguments...)
	if err != nil {
		return err
	}
	for err == nil && rows.Next() {
		if err = rows.Scan(columns...); err == nil {
			err = visit()
		}
	}
	if errors.Is(err, errStopIteration) {
		err = nil
	}
	return errors.Join(err, rows.Err(), rows.Close())
}

// scanRow scans the only row of query into columns, and leaves them unchanged if there is none.
func (tx *Tx) scanRow(query string, arguments []any, columns ...any) error {
	return tx.forEachRow(query, arguments, columns, func() error { return nil })
}
