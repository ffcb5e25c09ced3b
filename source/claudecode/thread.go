package claudecode

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/internal/jsonl"
	"github.com/agentotel/agentotel/internal/jsonscan"
	"github.com/agentotel/agentotel/source/internal/runbuilder"
)

// run is a run of a transcript, with what is needed to link and emit it.
type run struct {
	runbuilder.Run
	// offset is that of the run's first line.
	offset int64
	// originSessionID is the session in which the run happened, if a fork copied it from there.
	originSessionID string
	calls           []*call
	subagents       []*run
	// totals and compactions are those outside a run, between this run's start and the next's.
	totals      []runningTotal
	compactions []*runbuilder.Compaction
}

// call is a tool call, with what its lines say about a sub-agent.
type call struct {
	*runbuilder.Call
	run                *run
	agentID, agentType string
	// finalUsage is that of the sub-agent's last response.
	finalUsage   event.Usage
	isBackground bool
	hasSubagent  bool
}

// thread builds the runs of one conversation: the main agent's or a sub-agent's.
type thread struct {
	memory     *sessionMemory
	captures   event.ContentKind
	isSubagent bool
	agentID    string
	agentType  string
	isWarmup   bool
	runs       []*run
	// current is the last of runs. Before the first it only collects totals and compactions.
	current *run
	// candidate is a user message that starts a run only if a request follows, such as a slash command.
	candidate *run
	// hasPromptIDs says that this version marks each line that starts a run.
	hasPromptIDs bool
	// attempt is the last request, while it has neither a response nor an error.
	attempt *runbuilder.Request
	prompts []event.Content
	// lastModel is the last result of cloneModel.
	lastModel string
	// preamble is current before the first run.
	preamble run
}

func (r *transcriptReader) newThread(isSubagent bool) *thread {
	t := &thread{memory: r.sessionMemory, captures: r.captures, isSubagent: isSubagent}
	t.current = &t.preamble
	return t
}

func (t *thread) newRun(l *line, offset int64) *run {
	if t.isSubagent && t.agentID == "" {
		t.agentID = strings.Clone(l.agentID)
	}
	key := event.NewKey(agentName, "run", cmp.Or(l.promptID, l.uuid, l.attemptID))
	if t.agentID != "" && len(t.runs) == 0 {
		key = newSubagentKey(l.sessionID, t.agentID)
	}
	r, previous := t.memory.runs.New(), &t.current.Header
	r.Header.Key, r.Start, r.offset = key, l.time, offset
	r.Header.SessionID, r.Header.WorkingDirectory = jsonl.CloneUnlessEqual(l.sessionID, previous.SessionID), jsonl.CloneUnlessEqual(l.workingDirectory, previous.WorkingDirectory)
	return r
}

func (t *thread) cloneModel(name string) string {
	t.lastModel = jsonl.CloneUnlessEqual(name, t.lastModel)
	return t.lastModel
}

func (t *thread) startRun(next *run) {
	t.current.Header.Finished = true
	t.runs, t.current, t.candidate, t.attempt = append(t.runs, next), next, nil, nil
}

func (t *thread) isIdle() bool { return len(t.runs) == 0 || !t.current.End.IsZero() }

func (t *thread) getLastRequest() *runbuilder.Request {
	if requests := t.current.Requests; len(requests) > 0 {
		return requests[len(requests)-1]
	}
	return nil
}

func (t *thread) readUserLine(l *line, offset int64) {
	switch m := &l.message; {
	case m.hasBlock("tool_result"):
		t.readResults(l)
	case m.hasPrefix(interruptPrefix):
		t.interruptRun(l.time)
	case l.isGenerated && m.hasPrefix(disconnectPrefix):
		if request := t.getLastRequest(); request != nil {
			request.Failure, request.Details.FinishReason, t.current.End = event.FailureConnection, "", time.Time{}
		}
	case l.isCompactSummary, l.isGenerated && l.promptID == "", m.hasPrefix("<local-command-", "<bash-stdout>"):
	default:
		t.readPrompt(l, offset)
	}
}

func (t *thread) readPrompt(l *line, offset int64) {
	next := t.newRun(l, offset)
	t.isWarmup = t.isWarmup || len(t.runs) == 0 && isWarmup(l)
	t.hasPromptIDs = t.hasPromptIDs || l.promptID != ""
	isCertain := l.promptID != "" || !t.hasPromptIDs && !l.message.hasPrefix("<command-", "<bash-input>")
	switch {
	case next.Header.Key == t.current.Header.Key, t.isSubagent && !t.isIdle():
	case isCertain:
		t.startRun(next)
		t.prompts = nil
	case t.isIdle() || !t.hasPromptIDs:
		t.candidate, t.prompts = next, nil
	}
	t.prompts = runbuilder.AppendContent(t.prompts, t.captures, event.Prompts, l.message.getText)
}

func (t *thread) readResults(l *line) {
	for i := range l.message.blocks {
		b := &l.message.blocks[i]
		c := t.findOpenCall(b.callID)
		// A resumed session writes a result with end_unknown for each call of a process that was killed.
		if b.kind != "tool_result" || c == nil || l.toolCallEnded == "end_unknown" {
			continue
		}
		endCall(c.Call, l, b, t.captures)
		scanner := jsonscan.New(l.rawToolResult)
		for name := range scanner.IterateMembers {
			switch name {
			case "agentId":
				c.agentID = strings.Clone(scanner.ReadString())
			case "isAsync":
				c.isBackground = scanner.ReadBool()
			case "usage":
				c.finalUsage, _ = parseUsage(&scanner)
			}
		}
	}
}

func (t *thread) findOpenCall(callID string) *call {
	for _, c := range slices.Backward(t.current.calls) {
		if c.Tool.CallID == callID && c.End.IsZero() {
			return c
		}
	}
	return nil
}

func (t *thread) interruptRun(at time.Time) {
	request := t.getLastRequest()
	isPartial := request != nil && request.Details.FinishReason == "" && request.Failure == event.NoFailure && len(request.Calls) == 0
	if len(t.runs) == 0 || t.isIdle() && !isPartial {
		return
	}
	if isPartial {
		request.End, request.Aborted = at, true
	}
	t.current.End, t.current.Aborted, t.current.MayContinue, t.attempt = at, true, false, nil
}

// startRequest appends a request to the current run, which continues if it seemed to have ended.
func (t *thread) startRequest(l *line, offset int64) *runbuilder.Request {
	if t.candidate != nil {
		t.startRun(t.candidate)
	} else if len(t.runs) == 0 {
		t.startRun(t.newRun(l, offset))
	}
	request := t.memory.requests.New()
	request.StartContent, request.Details.Provider = t.prompts, providerName
	request.Details.Model, request.Details.Key = t.cloneModel(l.requestedModel), newLineKey(cmp.Or(l.attemptID, l.uuid))
	t.current.Span = runbuilder.Span{Start: t.current.Start}
	t.current.Requests, t.prompts = append(t.current.Requests, request), nil
	return request
}

// takeAttempt returns the request that l answers. Older versions record no attempts.
func (t *thread) takeAttempt(l *line, offset int64) *runbuilder.Request {
	request := t.attempt
	if t.attempt = nil; request == nil {
		return t.startRequest(l, offset)
	}
	return request
}

// readAttempt reads an api-request line, which has the start time of an HTTP request.
func (t *thread) readAttempt(l *line, offset int64) {
	isTerminal := strings.HasPrefix(l.querySource, "repl_main_thread")
	if !isTerminal && !strings.HasPrefix(l.querySource, "sdk") && !t.isSubagent || t.readLateAttempt(l) {
		return
	}
	if t.attempt != nil && t.candidate == nil { // the terminal UI records no error for an attempt that it repeats
		t.attempt.End, t.attempt.Failure = l.time, event.FailureOther
	}
	t.attempt = t.startRequest(l, offset)
	// The terminal UI confirms a run's end with turn_duration. Until then a Stop hook can make the run continue.
	t.attempt.Start, t.current.MayContinue = l.time, isTerminal
}

// readLateAttempt reports whether l was written after the lines of its response, which happens when that comes quickly.
func (t *thread) readLateAttempt(l *line) bool {
	if l.time.Before(t.current.Start) { // it belongs to an earlier run
		return true
	}
	requests := t.current.Requests
	index := len(requests)
	for index > 0 && requests[index-1].End.Compare(l.time) >= 0 {
		index--
	}
	if index == len(requests) {
		return false
	}
	switch request := requests[index]; {
	case request.Start.IsZero():
		request.Start = l.time
	case request.End.Equal(l.time):
		return false
	case l.time.After(request.Start): // the attempt that was taken to be the request's start failed
		failed := &runbuilder.Request{
			Start: request.Start, End: l.time, Failure: event.FailureOther, StartContent: request.StartContent,
			Details: event.Request{Provider: providerName, Model: request.Details.Model, Key: event.NewKey(agentName, "attempt before", l.attemptID)},
		}
		t.current.Requests, request.Start, request.StartContent = slices.Insert(requests, index, failed), l.time, nil
	}
	return true
}

func (t *thread) failRequest(l *line, offset int64) *runbuilder.Request {
	request := t.takeAttempt(l, offset)
	request.End, request.Details.Key = l.time, newLineKey(l.uuid)
	request.Failure, request.HTTPStatus, request.EndContent = classifyError(l, t.captures)
	return request
}

func (t *thread) readAssistantLine(l *line, offset int64) {
	switch {
	case l.isAPIError:
		failure, _, content := classifyError(l, t.captures)
		if t.attempt != nil || len(t.runs) == 0 || failure != event.FailureMaxTokens { // that error follows a complete response
			t.failRequest(l, offset)
		}
		t.current.End, t.current.Failure, t.current.EndContent, t.current.MayContinue = l.time, failure, content, false
	case l.message.model != syntheticModel:
		t.readResponse(l, offset)
	}
}

func (t *thread) readResponse(l *line, offset int64) {
	m := &l.message
	request := t.getLastRequest()
	if request == nil || request.Details.ResponseID != m.id || m.id == "" {
		request = t.takeAttempt(l, offset)
		details := &request.Details
		details.Key, details.ResponseID, details.ResponseModel = newResponseKey(m.id, l.uuid, t.agentID), strings.Clone(m.id), t.cloneModel(m.model)
		details.Model = cmp.Or(details.Model, details.ResponseModel)
	}
	if l.originSessionID != "" && l.originSessionID != l.sessionID {
		t.current.originSessionID = strings.Clone(l.originSessionID)
	}
	if t.agentType == "" {
		t.agentType = strings.Clone(l.agentType)
	}
	m.usage.CostUSD = l.costUSD
	request.End, request.Details.Usage = l.time, mergeUsage(request.Details.Usage, m.usage)
	if m.stopReason != request.Details.FinishReason && m.stopReason != "" {
		request.Details.FinishReason = strings.Clone(m.stopReason)
	}
	request.EndContent = runbuilder.JoinContent(request.EndContent, t.captures, event.Replies, m.getText)
	for i := range m.blocks {
		if b := &m.blocks[i]; b.kind == "tool_use" && !slices.ContainsFunc(request.Calls, func(c *runbuilder.Call) bool { return c.Tool.CallID == b.callID }) {
			t.addCall(request, l, b)
		}
	}
	t.updateRunEnd(request, m)
}

func (t *thread) addCall(request *runbuilder.Request, l *line, b *block) {
	c := &call{Call: newCall(l, b, t.captures), run: t.current}
	if builtInTools[b.toolName] == event.CategoryAgent {
		c.agentType = strings.Clone(gjson.Get(b.raw, "subagent_type").Str)
	}
	request.Calls, t.current.calls = append(request.Calls, c.Call), append(t.current.calls, c)
}

// updateRunEnd ends the run with a response that makes no call. Older versions record no stop reason.
func (t *thread) updateRunEnd(request *runbuilder.Request, m *message) {
	reason := request.Details.FinishReason
	t.current.End, t.current.Failure = time.Time{}, event.NoFailure
	if len(request.Calls) > 0 || reason == "tool_use" || reason == "pause_turn" || reason == "" && (t.hasPromptIDs || !m.hasBlock("text")) {
		return
	}
	t.current.End = request.End
	if reason == "max_tokens" {
		t.current.Failure = event.FailureMaxTokens
	}
}

func (t *thread) readSystemLine(l *line, text string, offset int64) {
	switch l.subtype {
	case "api_error":
		t.failRequest(l, offset)
	case "turn_duration":
		t.current.MayContinue = false
		if len(t.runs) > 0 && t.current.End.IsZero() { // a hook or a tool ended the run
			t.current.End = l.time
		}
	case "compact_boundary":
		if compaction := parseCompaction(l, text); t.isIdle() || compaction.Reason == event.CompactionManual {
			t.current.compactions = append(t.current.compactions, compaction)
		} else {
			t.current.Compactions = append(t.current.Compactions, compaction)
		}
	}
}
