package store

import (
	"cmp"
	"slices"

	"github.com/agentotel/agentotel/event"
)

// mergeRuns returns the run that has what two records of it show. It changes neither.
func mergeRuns(stored, incoming *Run) *Run {
	merged := *stored
	takesOver := isTakeover(stored, incoming)
	switch {
	case takesOver:
		merged = *incoming
		merged.RowID, merged.Project = stored.RowID, cmp.Or(incoming.Project, stored.Project)
	case hasGrown(stored, incoming):
		// The spans that were sent, or can be, fix the ids.
		merged.RunSummary = incoming.RunSummary
		merged.ID, merged.TraceID, merged.SpanID, merged.ParentSpanID = stored.ID, stored.TraceID, stored.SpanID, stored.ParentSpanID
		merged.Sampled, merged.Nested = stored.Sampled, stored.Nested || incoming.Nested
	}
	// A sub-agent that was first read without its parent keeps its own trace, which may have been sent.
	if stored.Origin == OriginFile && incoming.Origin == OriginFile && incoming.root != nil && stored.ParentSpanID != [8]byte{} {
		merged.TraceID = incoming.TraceID // the top-level run may have been traced live since
	}
	// A session file's key stays, since a stream's can differ from it.
	if merged.Key = cmp.Or(stored.Key, incoming.Key); incoming.readFromFile {
		merged.Key = incoming.Key
	}
	merged.readFromFile = stored.readFromFile || incoming.readFromFile
	merged.Records = mergeRecords(stored.Records, incoming.Records)
	merged.streamTotalTokens = max(stored.streamTotalTokens, incoming.streamTotalTokens)
	if merged.readFromFile {
		// The file shows the same requests under other keys.
		merged.Records = slices.DeleteFunc(merged.Records, func(record Record) bool {
			return record.isStreamTotal() || record.streamed && record.isEmptyRequest()
		})
		merged.recomputeUsage()
	}
	// Tool calls can lack keys, so one list is chosen. Live durations are measured, and a file's are estimated.
	merged.ToolCalls = stored.ToolCalls
	surplus := len(incoming.ToolCalls) - len(stored.ToolCalls)
	if surplus > 0 || surplus == 0 && (takesOver || !stored.Open && hasGrown(stored, incoming)) {
		merged.ToolCalls = incoming.ToolCalls
	}
	return &merged
}

// isTakeover reports whether incoming is the live trace of the run, and so gives its ids and summary.
func isTakeover(stored, incoming *Run) bool {
	return incoming.Origin == OriginStream || incoming.Origin == OriginFollower && !stored.Exported
}

// hasGrown reports whether incoming, which was read from a file, shows more of the run than stored.
func hasGrown(stored, incoming *Run) bool {
	switch {
	case stored.Open:
		return false // its process is about to save more
	case stored.Origin == OriginStream && stored.Outcome != event.Incomplete:
		return false // the stream has shown the end
	case incoming.Requests != stored.Requests:
		return incoming.Requests > stored.Requests
	case stored.Outcome == event.Incomplete && incoming.Outcome != event.Incomplete:
		return true
	}
	return stored.Origin != OriginStream && incoming.End().After(stored.End())
}

// mergeRecords returns the union of two lists by key.
func mergeRecords(stored, incoming []Record) []Record {
	merged := slices.Clone(incoming)
	type identity struct {
		key    event.Key
		spanID [8]byte
	}
	identify := func(record *Record) identity {
		if record.Key.IsZero() {
			return identity{spanID: record.SpanID}
		}
		return identity{key: record.Key}
	}
	indexes := make(map[identity]int, len(merged))
	for i := range merged {
		indexes[identify(&merged[i])] = i
	}
	for _, old := range stored {
		if i, found := indexes[identify(&old)]; !found {
			merged = append(merged, old)
		} else if isMoreAccurate(&old, &merged[i]) {
			merged[i] = old
		}
	}
	return merged
}

// isMoreAccurate compares two records with one key. A response can be read before it is complete, so more
// tokens win. A tool's usage shrinks when the sub-agent behind it is itself recorded, so there fewer win.
func isMoreAccurate(record, other *Record) bool {
	if record.streamed != other.streamed && (record.Kind == event.UsageOfRun || record.isEmptyRequest() && other.isEmptyRequest()) {
		return other.streamed
	}
	if surplus := record.Usage.Input + record.Usage.Output - other.Usage.Input - other.Usage.Output; surplus != 0 {
		return (surplus > 0) != (record.Kind == event.UsageOfTool)
	}
	return record.CostSource == event.CostReported && other.CostSource != event.CostReported
}

// recomputeUsage makes the summary's usage the sum of the records.
func (r *Run) recomputeUsage() {
	r.Usage, r.EstimatedCostUSD, r.UnpricedRequests = event.Usage{}, 0, 0
	for i := range r.Records {
		totals := r.Records[i].GetTotals()
		r.Usage.Add(r.Records[i].Usage)
		r.EstimatedCostUSD += totals.EstimatedCostUSD
		r.UnpricedRequests += int(totals.UnpricedRequests)
	}
}
