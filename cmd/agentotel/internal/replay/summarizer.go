package replay

import (
	"context"
	"slices"
	"sync"

	"github.com/agentotel/agentotel/adapter"
	"github.com/agentotel/agentotel/cmd/agentotel/internal/store"
	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/source"
)

// Summarizer turns runs of one agent into rows. It is for one goroutine at a time.
type Summarizer struct {
	agentName string
	stream    *adapter.Stream

	// These describe the run that is being replayed.
	row        *store.Run
	hasSummary bool
}

var rowPool = sync.Pool{New: func() any { return new(store.Run) }}

// NewSummarizer returns a summarizer whose runs are nested under the span in ctx, if any.
func (r *Replayer) NewSummarizer(ctx context.Context, agent *source.Description) *Summarizer {
	s := &Summarizer{agentName: agent.Name}
	s.stream = r.newStream(ctx, agent, adapter.StreamConfig{
		OnUsage: func(_ *event.RunSummary, record *event.UsageRecord) {
			s.row.Records = append(s.row.Records, store.Record{UsageRecord: *record})
		},
		OnToolEnd: func(_ *event.RunSummary, record *event.ToolRecord) {
			s.row.ToolCalls = append(s.row.ToolCalls, store.NewToolCall(record))
		},
		OnRunEnd: func(summary event.RunSummary) {
			if !s.hasSummary || s.row.Standalone {
				s.row.RunSummary, s.row.Standalone, s.hasSummary = summary, false, true
			}
		},
		OnStandaloneSpan: func(summary event.RunSummary) {
			if !s.hasSummary {
				s.row.RunSummary, s.row.Standalone, s.hasSummary = summary, true, true
			}
		},
	})
	return s
}

// Summarize returns the row for run, or nil if its events make no span.
func (s *Summarizer) Summarize(run *source.Run) *store.Run {
	row := rowPool.Get().(*store.Run)
	row.Service, row.Source, row.Project = s.agentName, s.agentName, store.GetProjectName(run.WorkingDirectory)
	row.RootKey, row.FromSavedStream = run.Parent.Root, run.FromStream
	var responseCount, callCount int
	for i := range run.Events {
		if e := &run.Events[i]; e.Type == event.ToolEnd {
			callCount++
		} else if e.Type == event.MessageEnd && e.Role == event.RoleAssistant {
			responseCount++
		}
	}
	row.Records, row.ToolCalls = slices.Grow(row.Records, responseCount), slices.Grow(row.ToolCalls, callCount)
	s.row, s.hasSummary = row, false
	run.Replay(s.stream)
	if s.stream.Close(); !s.hasSummary {
		return nil
	}
	row.Key = run.Key
	return row
}

// maxReusedItems keeps the lists of a few long runs from staying in memory with rows of short ones.
const maxReusedItems = 16

// ReleaseRow lets a later [Summarizer.Summarize] reuse the memory of row, to which no reference may remain.
func ReleaseRow(row *store.Run) {
	if cap(row.Records) <= maxReusedItems && cap(row.ToolCalls) <= maxReusedItems {
		*row = store.Run{Records: row.Records[:0], ToolCalls: row.ToolCalls[:0]}
		rowPool.Put(row)
	}
}
