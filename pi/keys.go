package pi

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"strconv"
	"time"

	"github.com/tidwall/gjson"

	"github.com/agentotel/agentotel/event"
)

// keyAssigner gives runs, requests and tool calls their keys. It reads only fields that the stream,
// the extension and a session file all have: a stream has no entry ids, and a fork has another session id.
type keyAssigner struct {
	sessionID string
	// findOriginSession, if set, returns the id of the session in which a request was made, for a fork that copied it.
	findOriginSession func(requestTime time.Time) string
	// fileKey identifies the file that is read, and is zero for a live stream. untimedCount numbers the requests that need it.
	fileKey      event.Key
	untimedCount int

	// lastRequest is zero until the first request after a prompt.
	lastRequest     event.Key
	lastRequestTime time.Time
	lastResponseID  string
	// callCounts counts the tool calls since lastRequest by id, because a model can repeat an id.
	callCounts map[string]int
}

// maxCountedCallIDs bounds callCounts in a stream that has no requests.
const maxCountedCallIDs = 1 << 16

func (k *keyAssigner) assignKeys(e *event.Event) {
	switch {
	case e.Type == event.Session:
		k.sessionID = e.SessionID
	case e.Type == event.MessageEnd && e.Role == event.RoleUser:
		k.lastRequest = event.Key{}
	case e.Type == event.MessageEnd && e.Role == event.RoleAssistant:
		clear(k.callCounts)
		k.lastRequestTime, k.lastResponseID = e.Request.RequestTime, e.Request.ResponseID
		k.lastRequest = k.newRequestKey(e)
		// The first request of a run names it, and only the receiver knows which one that is.
		e.Request.Key, e.RunKey = k.lastRequest, deriveKey("run", k.lastRequest, "")
	case e.Type == event.ToolStart && !k.lastRequest.IsZero():
		if k.callCounts == nil {
			k.callCounts = map[string]int{}
		}
		if len(k.callCounts) < maxCountedCallIDs {
			k.callCounts[e.Tool.CallID]++
			e.Tool.Key = k.newToolKey(e.Tool.CallID)
		}
	}
}

// newRequestKey returns the zero key for a request without a time in a live stream.
func (k *keyAssigner) newRequestKey(e *event.Event) event.Key {
	request := &e.Request
	requestTime := cmp.Or(request.RequestTime, e.Time)
	if requestTime.IsZero() { // pi always writes one, but a host that imitates its events need not
		k.untimedCount++
		return deriveKey("untimed request", k.fileKey, strconv.Itoa(k.untimedCount))
	}
	// A request that failed at once has only its time, which unrelated sessions can share.
	scope := ""
	switch {
	case request.ResponseID != "" || request.Usage != event.Usage{}:
	case !k.lastRequest.IsZero():
		scope = k.lastRequest.String()
	case k.findOriginSession != nil:
		scope = k.findOriginSession(requestTime)
	default:
		scope = k.sessionID
	}
	return event.NewKey(agentName, "request", scope, formatInt(requestTime.UnixMilli()), request.ResponseID,
		formatInt(request.Usage.Input), formatInt(request.Usage.Output))
}

// newToolKey has the formula of getToolSpanId in pi/extension/src/event_forwarder.ts. The extension
// needs a call's span id for its TRACEPARENT, and a later import must arrive at the same id.
func (k *keyAssigner) newToolKey(callID string) event.Key {
	if k.lastRequestTime.IsZero() {
		return deriveKey("tool", k.lastRequest, fmt.Sprint(k.callCounts[callID], " ", callID))
	}
	text := strconv.AppendInt(append(make([]byte, 0, 256), "pi tool "...), k.lastRequestTime.UnixMilli(), 10)
	for _, part := range [...]string{k.lastResponseID, strconv.Itoa(k.callCounts[callID]), callID} {
		text = append(append(text, ' '), part...)
	}
	digest := sha256.Sum256(text)
	return event.Key(digest[:16])
}

// newCompactionKey takes a compaction entry or the result of a compaction_end, which lacks the entry's id and time.
func newCompactionKey(compaction gjson.Result, usage event.Usage) event.Key {
	firstEntryID := compaction.Get("firstKeptEntryId").Str
	if firstEntryID == "" {
		return event.Key{}
	}
	return event.NewKey(agentName, "compaction", firstEntryID, formatInt(compaction.Get("tokensBefore").Int()),
		formatInt(usage.Input), formatInt(usage.Output))
}

// newEntryKey takes an entry that the stream and the extension pass on whole.
func newEntryKey(entry gjson.Result) event.Key {
	id, timestamp := entry.Get("id").Str, entry.Get("timestamp").Str
	if id == "" && timestamp == "" {
		return event.Key{}
	}
	return event.NewKey(agentName, "entry", id, timestamp)
}

func newToolUsageKey(call event.Key) event.Key { return deriveKey("tool usage", call, "") }

// deriveKey returns the zero key if parent is zero.
func deriveKey(kind string, parent event.Key, detail string) event.Key {
	if parent.IsZero() {
		return parent
	}
	return event.NewKey(agentName, kind, string(parent[:]), detail)
}

// formatInt allocates nothing where it is inlined and its result does not escape.
func formatInt(value int64) string { return string(strconv.AppendInt(make([]byte, 0, 20), value, 10)) }
