// Package diagnostics shows what an agent did without a backend.
//
// A [Recorder] keeps the tail of a run's events and exact counts of all of
// them. A [History] keeps recent runs on disk. A [Bundle] is one run as a JSON
// document for a bug report. None of them holds a prompt, reply, tool argument,
// tool result or error text.
package diagnostics
