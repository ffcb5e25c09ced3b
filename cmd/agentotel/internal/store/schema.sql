-- Times are Unix milliseconds. codec.go defines the summary and details columns.
CREATE TABLE IF NOT EXISTS runs (
  id INTEGER PRIMARY KEY,
  key BLOB,
  start_time INTEGER NOT NULL,
  end_time INTEGER NOT NULL,
  service TEXT NOT NULL,
  agent TEXT NOT NULL,
  project TEXT NOT NULL,
  session TEXT NOT NULL,
  outcome INTEGER NOT NULL,
  origin INTEGER NOT NULL,
  nested INTEGER NOT NULL,
  standalone INTEGER NOT NULL,
  open INTEGER NOT NULL,
  unmatched INTEGER NOT NULL, -- from a stream without usage by request, and not yet found in a session file
  summary BLOB NOT NULL,
  details BLOB NOT NULL
);
CREATE UNIQUE INDEX IF NOT EXISTS runs_by_key ON runs (key) WHERE key IS NOT NULL;
CREATE INDEX IF NOT EXISTS runs_by_end ON runs (end_time);
CREATE INDEX IF NOT EXISTS runs_by_session ON runs (session);
CREATE INDEX IF NOT EXISTS unmatched_runs ON runs (session) WHERE unmatched;
CREATE INDEX IF NOT EXISTS live_runs ON runs (end_time) WHERE origin > 0;
CREATE INDEX IF NOT EXISTS open_runs ON runs (end_time) WHERE open;

-- Many runs from session files in one row; see segments.go. fingerprints has the low 32 bits of each of their keys.
CREATE TABLE IF NOT EXISTS run_segments (
  id INTEGER PRIMARY KEY,
  start_time INTEGER NOT NULL,
  end_time INTEGER NOT NULL,
  fingerprints BLOB NOT NULL,
  runs BLOB NOT NULL
);

-- The one row of runs that counts each request. key is the first 63 bits of the request's key.
CREATE TABLE IF NOT EXISTS request_owners (key INTEGER PRIMARY KEY, run INTEGER NOT NULL);

-- Sums over runs, for each quarter of an hour.
CREATE TABLE IF NOT EXISTS usage_totals (
  time INTEGER NOT NULL,
  agent TEXT NOT NULL,
  project TEXT NOT NULL,
  model TEXT NOT NULL,
  runs INTEGER NOT NULL,
  requests INTEGER NOT NULL,
  input_tokens INTEGER NOT NULL,
  output_tokens INTEGER NOT NULL,
  cache_read_tokens INTEGER NOT NULL,
  cache_write_tokens INTEGER NOT NULL,
  cost_usd REAL NOT NULL,
  estimated_cost_usd REAL NOT NULL,
  unpriced_requests INTEGER NOT NULL,
  PRIMARY KEY (time, agent, project, model)
) WITHOUT ROWID;

-- spans has 9 bytes for each acknowledged span: its id, and 1 if it was incomplete.
CREATE TABLE IF NOT EXISTS delivered_spans (destination TEXT NOT NULL, trace_id BLOB NOT NULL, time INTEGER NOT NULL, spans BLOB NOT NULL);
CREATE INDEX IF NOT EXISTS delivered_spans_by_trace ON delivered_spans (trace_id);

-- The runs that version 1 of the state directory lists in sent/.
CREATE TABLE IF NOT EXISTS legacy_sent_runs (
  destination TEXT NOT NULL,
  fingerprint BLOB NOT NULL,
  time INTEGER NOT NULL,
  PRIMARY KEY (destination, fingerprint)
) WITHOUT ROWID;

-- How far each reader has read each session file. file is a digest of the path.
CREATE TABLE IF NOT EXISTS session_files (
  reader TEXT NOT NULL,
  file INTEGER NOT NULL,
  state BLOB NOT NULL,
  PRIMARY KEY (reader, file)
) WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS named_values (name TEXT PRIMARY KEY, value BLOB NOT NULL) WITHOUT ROWID;
