package opencode

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"time"

	_ "modernc.org/sqlite" // registers the driver

	"github.com/agentotel/agentotel/internal/sessionfile"
	"github.com/agentotel/agentotel/source"
)

// The database also has account and credential tables. These are all the statements that are run, and they name only
// the schema and the tables session, message and part.
const (
	schemaQuery = `SELECT count(*) = 6 FROM sqlite_master AS t, pragma_table_info(t.name) AS c WHERE t.name IN ('session', 'message', 'part')
		AND t.name || '.' || c.name IN ('session.parent_id', 'session.directory', 'message.session_id', 'message.data', 'part.message_id', 'part.data')`
	versionQuery         = `SELECT version FROM session ORDER BY rowid DESC LIMIT 1`
	sessionsQuery        = `SELECT id, coalesce(parent_id, ''), directory, version, time_created FROM session`
	allSessionsQuery     = sessionsQuery + ` ORDER BY time_created, id`
	sessionTreeQuery     = `WITH RECURSIVE tree(id) AS (VALUES (?) UNION SELECT session.id FROM session JOIN tree ON parent_id = tree.id) ` + sessionsQuery + ` WHERE id IN tree ORDER BY time_created, id`
	lastMessageQuery     = `SELECT rowid, id FROM message ORDER BY rowid DESC LIMIT 1`
	messageIDQuery       = `SELECT id FROM message WHERE rowid = ?`
	changedSessionsQuery = `SELECT session_id FROM message WHERE rowid > ?`
	messagesQuery        = `SELECT id, data FROM message WHERE session_id = ? AND time_created >= ? ORDER BY time_created, id`
	partsQuery           = `SELECT message.id, part.id, part.data FROM message JOIN part ON part.message_id = message.id
		WHERE message.session_id = ? AND message.time_created >= ? ORDER BY message.time_created, message.id, part.id`
)

// maxConcurrentLoads bounds the sessions that are held in memory, and the connections.
const maxConcurrentLoads = 8

// database is a read-only connection to opencode's database.
type database struct {
	*sql.DB
	// path has no symbolic links, because SQLite looks for the WAL beside the target.
	path string
	// immutableVersion is the file's version if it was opened without locking, and is empty otherwise.
	immutableVersion string
}

// openDatabase applies the WAL if there is one. If not, no process has the database open, and it is opened
// as immutable: otherwise SQLite would create a WAL and its index, which a read-only connection cannot remove.
func openDatabase(path string) (_ *database, err error) {
	if path, err = resolvePath(path); err != nil {
		return nil, err
	}
	d := &database{path: path}
	query := "mode=ro&_pragma=busy_timeout(2000)"
	if _, err := os.Stat(path + walSuffix); err != nil {
		if d.immutableVersion, err = sessionfile.GetVersion(path); err != nil {
			return nil, err
		}
		query += "&immutable=1"
	}
	if d.DB, err = sql.Open("sqlite", formatFileURL(path, query)); err != nil {
		return nil, err
	}
	d.SetMaxIdleConns(maxConcurrentLoads)
	return d, nil
}

func resolvePath(path string) (string, error) {
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		return "", err
	}
	return filepath.Abs(target)
}

// checkUnchanged fails if opencode has started and written to a file that is being read without locking.
func (d *database) checkUnchanged() error {
	if d.immutableVersion == "" {
		return nil
	} else if version, err := sessionfile.GetVersion(d.path); err != nil || version == d.immutableVersion {
		return err
	}
	return fmt.Errorf("%s changed while it was read", d.path)
}

// checkSchema returns a [source.FormatError] if a table or column that the queries need is missing.
func (d *database) checkSchema(ctx context.Context) error {
	var isSupported bool
	if err := d.QueryRowContext(ctx, schemaQuery).Scan(&isSupported); err != nil || isSupported {
		return err
	}
	formatError := &source.FormatError{Agent: agentName, Reason: "the tables session, message and part do not have the expected columns"}
	_ = d.QueryRowContext(ctx, versionQuery).Scan(&formatError.Version) // the version is optional
	return formatError
}

// listSessions returns the top-level sessions with their descendants, without messages. A non-empty sessionID selects one.
func (d *database) listSessions(ctx context.Context, sessionID string) (roots []*session, err error) {
	query, arguments := allSessionsQuery, []any(nil)
	if sessionID != "" {
		query, arguments = sessionTreeQuery, []any{sessionID}
	}
	sessionsByID := map[string]*session{}
	err = scanRows(d.QueryContext(ctx, query, arguments...))(func(rows *sql.Rows) error {
		s := &session{}
		var createdMilliseconds int64
		if err := rows.Scan(&s.id, &s.parentID, &s.directory, &s.version, &createdMilliseconds); err != nil {
			return err
		}
		s.created = time.UnixMilli(createdMilliseconds)
		// A parent is older than its children, so the result has no cycle.
		if parent := sessionsByID[s.parentID]; parent != nil && parent.depth < maxSubagentDepth {
			s.depth, parent.children = parent.depth+1, append(parent.children, s)
		} else {
			roots = append(roots, s)
		}
		sessionsByID[s.id] = s
		return nil
	})
	return roots, err
}

// sessionLoader reads sessions' messages. It is safe for concurrent use.
type sessionLoader struct {
	database        *database
	messages, parts *sql.Stmt
}

// newSessionLoader prepares statements, which are closed with d.
func (d *database) newSessionLoader(ctx context.Context) (*sessionLoader, error) {
	messages, messagesErr := d.PrepareContext(ctx, messagesQuery)
	parts, partsErr := d.PrepareContext(ctx, partsQuery)
	return &sessionLoader{d, messages, parts}, cmp.Or(messagesErr, partsErr)
}

// loadSession reads the messages of s and its descendants from since on, as one snapshot. The transaction
// ends before any run is emitted, because opencode cannot reset its WAL while a reader holds a snapshot.
func (l *sessionLoader) loadSession(ctx context.Context, parser *sessionParser, s *session, since time.Time) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx) // database/sql and the driver each start a goroutine for a query that can be cancelled
	transaction, err := l.database.BeginTx(ctx, &sql.TxOptions{ReadOnly: true})
	if err != nil {
		return err
	}
	defer func() { _ = transaction.Rollback() }()
	bound := sessionLoader{messages: transaction.StmtContext(ctx, l.messages), parts: transaction.StmtContext(ctx, l.parts)}
	err = bound.loadMessages(ctx, parser, s, since)
	return cmp.Or(l.database.checkUnchanged(), err)
}

func (l *sessionLoader) loadMessages(ctx context.Context, parser *sessionParser, s *session, since time.Time) error {
	// Messages from before the session's creation are a fork's copies.
	sinceMilliseconds := max(since.UnixMilli(), s.created.UnixMilli())
	s.isPartial = since.After(s.created)
	countsBefore, messagesByID := parser.counts, map[string]*message{}
	var messageID, partID, data string
	err := scanRows(l.messages.QueryContext(ctx, s.id, sinceMilliseconds))(func(rows *sql.Rows) error {
		err := rows.Scan(&messageID, &data)
		if err == nil {
			messagesByID[messageID] = parser.addMessage(s, messageID, data)
		}
		return err
	})
	if err != nil {
		return err
	} else if err := parser.checkFormat(s, countsBefore); err != nil {
		return err
	}
	err = scanRows(l.parts.QueryContext(ctx, s.id, sinceMilliseconds))(func(rows *sql.Rows) error {
		err := rows.Scan(&messageID, &partID, &data)
		if m := messagesByID[messageID]; err == nil && m != nil {
			parser.addPart(m, partID, data)
		}
		return err
	})
	if s.isPartial {
		since = findFirstResponseTime(s.messages, messagesByID)
	}
	for _, child := range s.children {
		err = errors.Join(err, l.loadMessages(ctx, parser, child, since))
	}
	return err
}

// findFirstResponseTime returns the earliest time at which a run in messages can have started a sub-agent. That is later than
// the first prompt if the prompt was queued, and the sub-agents from between the two belong to a run before the cursor.
func findFirstResponseTime(messages []*message, messagesByID map[string]*message) time.Time {
	for _, m := range messages {
		if m.isAssistant && (m.parentID == "" || messagesByID[m.parentID] != nil) {
			return m.created
		}
	}
	return time.UnixMilli(math.MaxInt64)
}

// scanRows takes the results of a query, and returns a function that calls scan for each row and closes rows.
func scanRows(rows *sql.Rows, queryErr error) func(scan func(*sql.Rows) error) error {
	return func(scan func(*sql.Rows) error) error {
		if queryErr != nil {
			return queryErr
		}
		defer func() { _ = rows.Close() }()
		for rows.Next() {
			if err := scan(rows); err != nil {
				return err
			}
		}
		return rows.Err()
	}
}
