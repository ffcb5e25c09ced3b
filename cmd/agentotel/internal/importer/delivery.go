package importer

import (
	"maps"
	"slices"
	"time"

	"github.com/agentotel/agentotel/cmd/agentotel/internal/store"
	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/internal/otlp"
)

// inProgressTimeout is how long after its last entry an incomplete run is expected to go on.
const inProgressTimeout = 10 * time.Minute

// runResult is what an import did with a run.
type runResult uint8

const (
	resultSent runResult = iota
	resultSentBefore
	resultCopy
	resultInProgress
)

// deliveryState is what the store knows of a run that has been read.
type deliveryState struct {
	store.Saved
	// delivered has the acknowledged spans of the run's trace, and of the traces of the runs that it shares requests with.
	delivered map[[8]byte]store.Delivery
	// isBeingTraced says that a live process can still deliver the run's spans.
	isBeingTraced  bool
	legacySendTime time.Time
}

func (im *importer) loadDeliveryState(tx *store.Tx, row *store.Run, saved store.Saved) (state deliveryState, err error) {
	state.Saved, state.delivered = saved, map[[8]byte]store.Delivery{}
	for _, run := range append(slices.Clone(state.Sharing), state.Run) {
		delivered, err := tx.GetDeliveredSpans(im.destinationID, run.GetTraceID())
		if err != nil {
			return state, err
		}
		maps.Copy(state.delivered, delivered)
		isSending := run.Exported && run.Destination == im.destinationID
		state.isBeingTraced = state.isBeingTraced || (run.Open || isSending) && tx.IsOwnerAlive(run)
	}
	state.legacySendTime, err = tx.GetLegacySendTime(im.legacyDestinationID, row.Fingerprint)
	return state, err
}

// checkRun returns [resultSent] if the spans of row are to be compared with those that the destination has.
func (im *importer) checkRun(row *store.Run, state, previousRun *deliveryState) runResult {
	isStreamed := state.Run.Origin == store.OriginStream
	switch {
	case state.Copy && !isStreamed:
		return resultCopy
	case im.Force:
		return resultSent
	case !state.legacySendTime.IsZero(), state.isDeliveredInOtherForm(row), im.runsOnCalls[row.Key],
		isStreamed && state.isStreamDelivered(row), row.Standalone && previousRun.coversStandalone(row):
		return resultSentBefore
	case state.isBeingTraced && state.delivered[state.Run.SpanID] != store.Delivered, isStreamed && state.isBeingTraced:
		return resultInProgress
	case row.Outcome == event.Incomplete && time.Since(row.End()) < inProgressTimeout && state.delivered[state.Run.SpanID] == store.NotDelivered:
		return resultInProgress
	}
	return resultSent
}

// isDeliveredInOtherForm reports whether a run has arrived whose stream gives a total where its session file gives requests.
// The destination has one of the two, to which the other would add.
func (d *deliveryState) isDeliveredInOtherForm(row *store.Run) bool {
	if d.Root != nil && d.Root.HasSubAgentsInStreamTotal() && d.delivered[d.Root.SpanID] == store.Delivered {
		return true
	}
	hasTwoForms := d.Run.HasStreamTotal() && (d.Run.HasSessionFile() || d.Run.Origin == store.OriginStream)
	rootState := d.delivered[d.Run.SpanID]
	return hasTwoForms && (rootState == store.Delivered || rootState == store.DeliveredIncomplete && (row.Outcome == event.Incomplete || row.FromSavedStream))
}

// isDeliveredOnCall reports whether a live trace has delivered the call that reports a sub-agent's usage, without recording the sub-agent.
func (d *deliveryState) isDeliveredOnCall(isParentOnCall bool) bool {
	return isParentOnCall || d.Root != nil && d.Root.Origin == store.OriginStream && !d.Run.Exported &&
		d.delivered[d.Run.ParentSpanID] == store.Delivered && d.delivered[d.Run.SpanID] == store.NotDelivered
}

// isStreamDelivered reports whether the live trace of row has arrived. Its spans cannot be
// compared one by one, since a stream and a session file need not show the same ones.
func (d *deliveryState) isStreamDelivered(row *store.Run) bool {
	isMissing := func(spanID [8]byte) bool { return d.delivered[spanID] == store.NotDelivered }
	hasRoot := d.Copy || row.Standalone || d.delivered[d.Run.SpanID] == store.Delivered ||
		d.delivered[d.Run.SpanID] == store.DeliveredIncomplete && row.Outcome == event.Incomplete
	return hasRoot &&
		!slices.ContainsFunc(row.Records, func(record store.Record) bool {
			return isMissing(record.SpanID) && record.Usage != event.Usage{} // a failed request can have another id in the stream
		}) &&
		(d.Copy || !slices.ContainsFunc(d.Run.ToolCalls, func(call store.ToolCall) bool { return isMissing(call.SpanID) }))
}

// coversStandalone reports whether the standalone usage in row, which follows d's run in
// its file, was sent with that run under ids that the store does not have.
func (d *deliveryState) coversStandalone(row *store.Run) bool {
	if row.Start.Before(d.legacySendTime) {
		return true
	}
	isTotal := len(row.Records) > 0 && !slices.ContainsFunc(row.Records, func(record store.Record) bool { return record.Kind != event.UsageOfRun })
	return isTotal && d.Run != nil && d.Run.HasStreamTotal() && d.delivered[d.Run.SpanID] == store.Delivered
}

// sendMissingSpans sends the spans of run that the destination lacks, or has only as incomplete.
func (im *importer) sendMissingSpans(run *readRun, state *deliveryState) (runResult, error) {
	ids := state.Run
	if state.Copy { // a stream traced it as a part of state.Run
		ids = run.row
		ids.TraceID, ids.ParentSpanID = state.Run.TraceID, state.Run.ParentSpanID
	} else if ids.ParentSpanID == [8]byte{} { // a sub-agent that was first read without its parent has its own trace
		run.run.Parent.Call = event.Key{}
	}
	requests, err := im.reader.replayer.EncodeSpans(run.agent, run.run, ids)
	if err != nil {
		return resultSent, err
	}
	service := run.agent.Name
	if state.Run.Exported {
		service = state.Run.Service
	}
	foreignSpans, sentSpans, hasNewUsage := state.getForeignSpans(ids.TraceID), map[[8]byte]bool{}, false
	usageSpans := map[[8]byte]bool{}
	for i := range run.row.Records {
		usageSpans[run.row.Records[i].SpanID] = true
	}
	for _, request := range requests {
		for record := range otlp.SpanRecords(request) {
			span := record.Identify()
			identity, newState := spanIdentity{span.TraceID, span.SpanID}, store.Delivered
			if span.Incomplete {
				newState = store.DeliveredIncomplete
			}
			oldState := im.queuedSpans[identity]
			if !im.Force || im.seenRuns[run.row.Key] {
				oldState = max(oldState, state.delivered[span.SpanID])
			}
			// The run's span comes last. It has the outcome and totals, which new requests change unless a stream showed the end.
			isOutdatedRoot := span.SpanID == ids.SpanID && hasNewUsage && newState >= oldState &&
				(state.Run.Origin != store.OriginStream || oldState != store.Delivered)
			if foreignSpans[span.SpanID] || newState <= oldState && !isOutdatedRoot {
				continue
			}
			im.queuedSpans[identity], sentSpans[span.SpanID] = newState, oldState == store.NotDelivered || span.SpanID == ids.SpanID
			hasNewUsage = hasNewUsage || usageSpans[span.SpanID]
			if im.sender != nil {
				im.sender.send(service, record)
			}
		}
	}
	if len(sentSpans) == 0 {
		return resultSentBefore, nil
	}
	im.totals.addItems(run.row, sentSpans)
	return resultSent, nil
}

// getForeignSpans returns the spans of the requests that count in other runs, and that are sent with those.
// The requests of a stream's run have no other file to come from, so they are foreign only once they have arrived in another trace.
func (d *deliveryState) getForeignSpans(traceID string) map[[8]byte]bool {
	spans := map[[8]byte]bool{}
	for _, run := range d.Sharing {
		for i := range run.Records {
			spanID := run.Records[i].SpanID
			spans[spanID] = run.Origin != store.OriginStream || run.TraceID != traceID && d.delivered[spanID] != store.NotDelivered
		}
	}
	return spans
}
