package codex

import (
	"cmp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/internal/jsonl"
	"github.com/agentotel/agentotel/internal/jsonscan"
	"github.com/agentotel/agentotel/source/internal/runbuilder"
)

// item is a step of a turn as Codex shows it. A rollout spells its type CommandExecution, and a stream command_execution.
type item struct {
	// kind is in lower case, without underscores.
	kind, id, status string
	server, tool     string
	exitCode         int64
	// activity and agentThreadID are for a SubAgentActivity.
	activity, agentThreadID string
	rawArguments, rawResult string
	// rawContent is the JSON of a message's text.
	rawContent string
}

func parseItem(raw string) (i item) {
	scanner := jsonscan.New(raw)
	for name := range scanner.IterateMembers {
		switch name {
		case "type":
			i.kind = strings.ToLower(strings.ReplaceAll(scanner.ReadString(), "_", ""))
		case "id":
			i.id = scanner.ReadString()
		case "status":
			i.status = scanner.ReadString()
		case "server":
			i.server = scanner.ReadString()
		case "tool":
			i.tool = scanner.ReadString()
		case "exit_code":
			i.exitCode = scanner.ReadInt()
		case "kind":
			i.activity = scanner.ReadString()
		case "agent_thread_id":
			i.agentThreadID = scanner.ReadString()
		case "command", "changes", "arguments", "query":
			i.rawArguments = scanner.ReadRaw()
		case "aggregated_output", "result":
			i.rawResult = scanner.ReadRaw()
		case "content":
			i.rawContent = scanner.ReadRaw()
		}
	}
	return i
}

// getToolName returns the name of the tool that i is a call of, or "". Codex makes an item only for a tool that exists.
func (i *item) getToolName() string {
	switch i.kind {
	case "commandexecution":
		return "exec_command"
	case "filechange":
		return "apply_patch"
	case "websearch":
		return "web_search"
	case "imageview":
		return "view_image"
	case "mcptoolcall":
		return "mcp__" + i.server + "__" + i.tool
	case "collabtoolcall", "collabagenttoolcall":
		if i.tool == "wait" {
			return "wait_agent"
		}
		return strings.Clone(i.tool)
	}
	return ""
}

// getFailure also fails a command that Codex calls completed although its exit code is not 0.
func (i *item) getFailure() event.Failure {
	if i.status == "failed" || i.status == "declined" || i.exitCode != 0 {
		return event.FailureTool
	}
	return event.NoFailure
}

func (i *item) getArguments(captures event.ContentKind) []event.Content {
	return runbuilder.AppendContent(nil, captures, event.ToolArguments, func() string { return getArgumentText(i.rawArguments) })
}

func (i *item) getResult(captures event.ContentKind) []event.Content {
	return runbuilder.AppendContent(nil, captures, event.ToolResults, func() string {
		return cmp.Or(jsonscan.Unquote(i.rawResult), jsonl.JoinText(gjson.Get(i.rawResult, "content")))
	})
}

// getArgumentText returns the text of a JSON string, and any other value as JSON.
func getArgumentText(raw string) string { return cmp.Or(jsonscan.Unquote(raw), raw) }
