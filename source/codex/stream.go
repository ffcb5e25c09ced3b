package codex

import (
	"crypto/sha256"
	"hash"
	"io"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/internal/jsonl"
	"github.com/agentotel/agentotel/internal/jsonscan"
	"github.com/agentotel/agentotel/source"
	"github.com/agentotel/agentotel/source/internal/linedecoder"
	"github.com/agentotel/agentotel/source/internal/runbuilder"
)

// maxThreads and maxOpenItems bound the memory of a stream.
const maxThreads, maxOpenItems = 1024, 1024

// IsStreamLine implements [source.StreamSource].
func (Source) IsStreamLine(line []byte) bool { return isStreamLine(string(line)) }

func isStreamLine(text string) bool { return jsonl.GetType(text) == "thread.started" }

// NewDecoder implements [source.StreamSource].
func (Source) NewDecoder(sink source.Sink) source.Decoder {
	return linedecoder.New(sink, newStreamReader(sink))
}

// streamReader turns the lines of `codex exec --json` into events. They show no requests, no model and no times.
type streamReader struct {
	sink     source.Sink
	threadID string
	// totals has the cumulative usage of each thread, as of its last completed run.
	totals map[string]threadTotal
	// previousTotal is that of the run that completed last, in any thread.
	previousTotal threadTotal

	isOpen bool
	// digest covers the lines of the open run, which has no id.
	digest    hash.Hash
	openItems map[string]bool
	callCount int64
}

type threadTotal struct {
	usage event.Usage
	// meanInput estimates the input of one request of the run.
	meanInput int64
}

func newStreamReader(sink source.Sink) *streamReader {
	return &streamReader{sink: sink, totals: map[string]threadTotal{}, digest: sha256.New(), openItems: map[string]bool{}}
}

// ReadLine implements [linedecoder.Handler].
func (r *streamReader) ReadLine(text string) (known bool) {
	var kind, threadID, rawItem, rawUsage, rawError string
	scanner := jsonscan.New(text)
	for name := range scanner.IterateMembers {
		switch name {
		case "type":
			kind = scanner.ReadString()
		case "thread_id":
			threadID = scanner.ReadString()
		case "item":
			rawItem = scanner.ReadRaw()
		case "usage":
			rawUsage = scanner.ReadRaw()
		case "error":
			rawError = scanner.ReadRaw()
		}
	}
	if scanner.Failed {
		return false
	}
	switch kind {
	case "thread.started":
		r.Finish()
		r.threadID = strings.Clone(threadID)
		r.sink.Record(&event.Event{Type: event.Session, SessionID: r.threadID})
	case "turn.started":
		r.Finish()
		r.startRun()
	case "item.started", "item.completed":
		r.readItem(parseItem(rawItem), kind == "item.completed")
	case "item.updated":
	case "error":
		if r.isOpen && strings.HasPrefix(gjson.Get(text, "message").Str, "Reconnecting") {
			r.sink.Record(&event.Event{Type: event.RetryStart})
			r.sink.Record(&event.Event{Type: event.RetryEnd})
		}
	case "turn.completed":
		r.completeRun(rawUsage)
	case "turn.failed":
		r.failRun(gjson.Parse(rawError))
	default:
		return false
	}
	return true
}

// Finish implements [linedecoder.Handler]. It gives a run without an end its key: Codex writes no line on SIGINT.
func (r *streamReader) Finish() {
	if r.isOpen {
		r.isOpen = false
		r.sink.Record(&event.Event{Type: event.ToolUpdate, RunKey: r.getContentKey()})
	}
}

func (r *streamReader) startRun() {
	if r.isOpen {
		return
	}
	r.isOpen, r.callCount = true, 0
	r.digest.Reset()
	clear(r.openItems)
	r.sink.Record(&event.Event{Type: event.AgentStart})
}

// getContentKey is for a run without usage, which nothing else distinguishes from its thread's other runs.
func (r *streamReader) getContentKey() event.Key {
	return event.NewKey(agentName, "stream", r.threadID, strconv.FormatInt(r.totals[r.threadID].usage.Input, 10), string(r.digest.Sum(nil)))
}

func (r *streamReader) readItem(i item, isCompleted bool) {
	name := i.getToolName()
	if name == "" {
		return
	}
	r.startRun()
	captures, tool := source.GetCaptures(r.sink), event.Tool{CallID: strings.Clone(i.id), Name: name, Known: true}
	if !r.openItems[i.id] {
		r.callCount++
		_, _ = io.WriteString(r.digest, i.id+name+i.rawArguments) // a hash never fails
		tool.Key = event.NewKey(r.getContentKey().String(), "call")
		r.sink.Record(&event.Event{Type: event.ToolStart, Tool: tool, Content: i.getArguments(captures)})
	}
	if isCompleted {
		delete(r.openItems, i.id)
		r.sink.Record(&event.Event{Type: event.ToolEnd, Tool: tool, Failure: i.getFailure(), Content: i.getResult(captures)})
	} else if len(r.openItems) < maxOpenItems {
		r.openItems[tool.CallID] = true
	}
}

func (r *streamReader) failRun(details gjson.Result) {
	r.startRun()
	failure, _ := classifyError(details)
	content := runbuilder.AppendContent(nil, source.GetCaptures(r.sink), event.ErrorText, details.Get("message").String)
	r.isOpen = false
	r.sink.Record(&event.Event{Type: event.AgentSettled, RunKey: r.getContentKey(), Failure: failure, Content: content})
}

func (r *streamReader) completeRun(rawUsage string) {
	total, _ := parseUsage(rawUsage)
	before, isResumed := r.totals[r.threadID]
	if !r.isOpen && isResumed && total == before.usage { // a repeated line
		return
	}
	r.startRun()
	if !isResumed {
		before = r.previousTotal
	}
	// A fork inherits its origin's total with no marker. A new thread is taken to be one if its total is that of the
	// run before plus at least one more request of that size. If it is not one, its usage is a lower bound.
	usage, isContinuation := subtractTotal(total, before.usage)
	if !isContinuation || !isResumed && usage.Input < before.meanInput {
		usage = total
	}
	if len(r.totals) >= maxThreads {
		clear(r.totals)
	}
	r.previousTotal = threadTotal{total, usage.Input / (r.callCount + 1)}
	r.totals[r.threadID], r.isOpen = r.previousTotal, false
	key := r.getContentKey()
	if usage != (event.Usage{}) {
		r.sink.Record(&event.Event{Type: event.RunUsage, RunKey: key, Request: event.Request{Key: event.NewKey(key.String(), "usage"), Usage: usage}})
	}
	r.sink.Record(&event.Event{Type: event.AgentSettled, RunKey: key})
}

// subtractTotal returns the usage between two cumulative totals. ok is false if that is no possible usage.
func subtractTotal(total, before event.Usage) (_ event.Usage, ok bool) {
	usage := event.Usage{
		Input: total.Input - before.Input, CacheRead: total.CacheRead - before.CacheRead, CacheWrite: total.CacheWrite - before.CacheWrite,
		Output: total.Output - before.Output, Reasoning: total.Reasoning - before.Reasoning,
	}
	return usage, min(usage.CacheRead, usage.CacheWrite, usage.Reasoning) >= 0 && usage.CacheRead+usage.CacheWrite <= usage.Input && usage.Reasoning <= usage.Output
}
