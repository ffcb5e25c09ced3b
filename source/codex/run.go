package codex

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/internal/jsonl"
	"github.com/agentotel/agentotel/internal/jsonscan"
	"github.com/agentotel/agentotel/source/internal/runbuilder"
)

// run is what Codex calls a turn. A rollout records neither the start of a request nor a failed attempt.
type run struct {
	runbuilder.Run
	captures event.ContentKind
	// offset is that of the run's first line, and state describes the lines before it.
	offset int64
	state  cursorState
	// turnID is empty in older versions.
	turnID          string
	provider, model string
	// isCopy says that a fork or a sub-agent copied the run from its parent.
	isCopy bool
	// hasPrompt is false for a task that only compacts the context.
	hasPrompt bool
	// hasAnswer says that the last item of the model is a message.
	hasAnswer bool
	// response is the last request, until an input for the next one is recorded.
	response *runbuilder.Request
	// inputTime is when the last such input was recorded.
	inputTime time.Time
	prompts   []event.Content
	// spawns has the call that started each sub-agent, by its thread id.
	spawns    map[string]*runbuilder.Call
	subagents []*run
}

func (r *run) newKey(parts ...string) event.Key {
	return event.NewKey(append([]string{agentName, string(r.Header.Key[:])}, parts...)...)
}

func (r *run) getLastRequest() *runbuilder.Request {
	if len(r.Requests) == 0 {
		return nil
	}
	return r.Requests[len(r.Requests)-1]
}

// findCall returns the last call that matches, and its request.
func (r *run) findCall(matches func(*runbuilder.Call) bool) (*runbuilder.Request, *runbuilder.Call) {
	for _, request := range slices.Backward(r.Requests) {
		for _, call := range slices.Backward(request.Calls) {
			if matches(call) {
				return request, call
			}
		}
	}
	return nil, nil
}

func (r *run) findCallByID(callID string) *runbuilder.Call {
	_, call := r.findCall(func(call *runbuilder.Call) bool { return call.Tool.CallID == callID })
	return call
}

// addInput notes a prompt or a call's output, which the next request carries.
func (r *run) addInput(at time.Time) { r.response, r.inputTime = nil, at }

func (r *run) addPrompt(at time.Time, rawContent string) {
	r.addInput(at)
	r.hasPrompt = true
	r.prompts = runbuilder.JoinContent(r.prompts, r.captures, event.Prompts, func() string { return jsonl.JoinText(gjson.Parse(rawContent)) })
}

// extendResponse returns the request that a line of the model's output belongs to.
func (r *run) extendResponse(at time.Time) *runbuilder.Request {
	if r.response == nil {
		// The index is the key, since older versions have no response id, and a request is emitted before its id is known.
		key := r.newKey("request", strconv.Itoa(len(r.Requests)+len(r.Compactions)))
		r.response = &runbuilder.Request{
			Start: r.inputTime, StartContent: r.prompts,
			Details: event.Request{Key: key, Provider: r.provider, Model: r.model},
		}
		r.Requests, r.prompts = append(r.Requests, r.response), nil
	}
	r.response.End = at
	return r.response
}

// addUsage gives usage to the last request. Depending on the version, it comes before a response's items, after them, or after their outputs.
func (r *run) addUsage(at time.Time, usage event.Usage) *runbuilder.Request {
	request := r.getLastRequest()
	if request == nil || request.Details.Usage != (event.Usage{}) {
		if r.response != nil {
			r.addInput(r.response.End)
		}
		request = r.extendResponse(at)
	} else if request == r.response {
		request.End = at
	}
	request.Details.Usage = usage
	return request
}

func (r *run) addCall(l *line) {
	name := strings.Clone(l.name)
	if server := strings.TrimSuffix(l.namespace, "__"); strings.HasPrefix(server, "mcp__") {
		name = server + "__" + name
	}
	// local_shell_call, web_search_call and tool_search_call have no name.
	call := r.newCall(l.callID, cmp.Or(name, strings.Clone(strings.TrimSuffix(l.payloadKind, "_call"))), l.time)
	call.StartContent = runbuilder.AppendContent(nil, r.captures, event.ToolArguments, func() string { return getArgumentText(l.rawContent) })
	if l.payloadKind == "web_search_call" { // the provider has run it
		call.End, call.Tool.Key = l.time, r.newKey("search", strconv.Itoa(len(r.Requests)), l.rawContent)
	}
	request := r.extendResponse(l.time)
	request.Calls = append(request.Calls, call)
}

func (r *run) newCall(callID, name string, start time.Time) *runbuilder.Call {
	key := r.newKey("call", callID, strconv.Itoa(len(r.Requests)))
	return &runbuilder.Call{Start: start, Tool: event.Tool{CallID: strings.Clone(callID), Name: name, Key: key}}
}

func (r *run) addOutput(l *line) {
	call := r.findCallByID(l.callID)
	if call == nil {
		return
	}
	r.addInput(l.time)
	call.End = cmp.Or(call.End, l.time) // its item has the exact time
	failed, aborted := classifyOutput(l.rawContent)
	if call.Aborted = aborted; aborted {
		call.Failure = event.NoFailure
	} else if failed {
		call.Failure = event.FailureTool
	}
	call.EndContent = runbuilder.AppendContent(nil, r.captures, event.ToolResults, func() string { return jsonl.JoinText(gjson.Parse(l.rawContent)) })
	if call.Tool.Name == "spawn_agent" {
		r.addSpawn(gjson.Get(jsonscan.Unquote(l.rawContent), "agent_id").Str, call)
	}
}

func (r *run) addSpawn(threadID string, call *runbuilder.Call) {
	if threadID == "" || call == nil {
		return
	}
	if r.spawns == nil {
		r.spawns = map[string]*runbuilder.Call{}
	}
	r.spawns[strings.Clone(threadID)] = call
}

// addItem reads an item_completed line.
func (r *run) addItem(l *line) {
	i := parseItem(l.rawItem)
	start, end := cmp.Or(l.start, l.time), cmp.Or(l.end, l.time)
	switch name := i.getToolName(); {
	case i.kind == "usermessage":
		r.addPrompt(l.time, i.rawContent)
	case i.kind == "contextcompaction" && len(r.Compactions) > 0:
		compaction := r.Compactions[len(r.Compactions)-1]
		compaction.Start, compaction.End, r.inputTime = start, end, end
	case i.kind == "subagentactivity" && i.activity == "started":
		r.addSpawn(i.agentThreadID, r.findCallByID(i.id))
	case name != "":
		call := r.findCallByID(i.id)
		if call == nil {
			call = r.addNestedCall(&i, name, start)
		}
		if call != nil && !call.Aborted {
			call.End, call.Failure, call.Tool.Known = end, i.getFailure(), true
		}
	}
}

// addNestedCall adds a call that a script made. Nothing but time links the two.
func (r *run) addNestedCall(i *item, name string, start time.Time) *runbuilder.Call {
	request, script := r.findCall(func(call *runbuilder.Call) bool { return call.Tool.Name == scriptTool && !call.Start.After(start) })
	if script == nil {
		return nil
	}
	call := r.newCall(i.id, name, start)
	call.Tool.ParentCallID, call.StartContent, call.EndContent = script.Tool.CallID, i.getArguments(r.captures), i.getResult(r.captures)
	if request.Calls = append(request.Calls, call); script.Aborted {
		call.End, call.Aborted = script.End, true
	}
	return call
}

// addCompaction turns the last request into a compaction, if it wrote the summary. One that the server ran can have no request.
func (r *run) addCompaction(at time.Time) {
	compaction := &runbuilder.Compaction{Start: r.inputTime, End: at, Reason: event.CompactionThreshold}
	if last := r.getLastRequest(); last != nil && len(last.Calls) == 0 {
		compaction.Start, compaction.Details = last.Start, last.Details
		r.Requests, r.prompts = r.Requests[:len(r.Requests)-1], append(last.StartContent, r.prompts...)
	} else {
		compaction.Details.Key = r.newKey("request", strconv.Itoa(len(r.Requests)+len(r.Compactions)))
	}
	r.Compactions = append(r.Compactions, compaction)
	r.addInput(at)
}

// fail records the request that ended the run. details is an object with the error's message.
func (r *run) fail(at time.Time, details gjson.Result) {
	if r.response != nil && r.response.Details.Usage != (event.Usage{}) {
		r.addInput(r.response.End)
	}
	request := r.extendResponse(at)
	request.Failure, request.HTTPStatus = classifyError(details)
	request.EndContent = runbuilder.AppendContent(request.EndContent, r.captures, event.ErrorText, details.Get("message").String)
	r.End, r.Failure = at, request.Failure
}

func (r *run) abort(at time.Time) {
	if response := r.response; response != nil && response.Details.Usage == (event.Usage{}) && len(response.Calls) == 0 {
		response.End, response.Aborted = at, true
	}
	for _, request := range r.Requests {
		for _, call := range request.Calls {
			if call.End.IsZero() {
				call.End, call.Aborted = at, true
			}
		}
	}
	r.End, r.Aborted = at, true
}

// inferEnd ends a run of a version that records no end, if its last response is an answer.
func (r *run) inferEnd() {
	if last := r.getLastRequest(); r.turnID == "" && r.End.IsZero() && r.hasAnswer && last != nil && len(last.Calls) == 0 {
		r.End = last.End
	}
}
