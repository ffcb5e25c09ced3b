package diagnostics

import (
	"time"

	"github.com/agentotel/agentotel/event"
)

// Snapshot is a copy of a [Recorder]'s state. Every field but Events covers
// the whole run.
type Snapshot struct {
	// Limit is the most that Events can hold.
	Limit int `json:"limit"`
	// Counts has an entry for each type that was seen.
	Counts     map[event.Type]int64 `json:"counts"`
	ToolErrors int64                `json:"tool_errors"`
	// Evicted counts the events that were pushed out of Events.
	Evicted int64 `json:"evicted"`
	// PendingTools lists calls with a start and no end, oldest first. That is
	// no proof that they still run.
	PendingTools []PendingTool `json:"pending_tools"`
	// PendingOverflow counts starts that found PendingTools full.
	PendingOverflow int64 `json:"pending_overflow"`
	// FinalBoundary is the last end seen since the last agent_start.
	FinalBoundary event.Boundary `json:"final_boundary"`
	// Events is the tail, oldest first.
	Events []EventSummary `json:"events"`
}

// EventSummary is all that is kept of one event.
type EventSummary struct {
	// Seq counts from 1.
	Seq int64 `json:"seq"`
	// Elapsed is the time since the first event. It never decreases.
	Elapsed time.Duration `json:"elapsed_ns"`
	Type    event.Type    `json:"type"`
	// Turn is the number of turns started so far, over all attempts.
	Turn       int    `json:"turn"`
	ToolCallID string `json:"tool_call_id,omitempty"`
	ToolName   string `json:"tool_name,omitempty"`
	// IsError marks the end of a tool call, request or run that failed.
	IsError bool `json:"is_error,omitempty"`
}

// PendingTool is a tool call whose end has not been seen.
type PendingTool struct {
	CallID string `json:"tool_call_id"`
	Name   string `json:"tool_name"`
}
