package codex

import (
	"cmp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/agentotel/agentotel/internal/jsonl"
	"github.com/agentotel/agentotel/source"
)

// header is a rollout's session_meta line.
type header struct {
	threadID, workingDirectory, version, provider string
	// origin is the program that wrote the rollout: "exec", "cli", or "vscode" for any client of the app server.
	origin       string
	forkedFromID string
	// parentThreadID is set for a sub-agent that a tool call started.
	parentThreadID string
	// agentName is set for any sub-agent, such as a review.
	agentName string
}

// parseHeader accepts a truncated line: the members that it reads precede the long instructions.
func parseHeader(text string) (_ header, ok bool) {
	if gjson.Get(text, "type").Str != "session_meta" {
		return header{}, false
	}
	payload := gjson.Get(text, "payload")
	getString := func(path string) string { return strings.Clone(payload.Get(path).Str) }
	parsed := header{
		threadID: getString("id"), workingDirectory: getString("cwd"), version: getString("cli_version"),
		provider: cmp.Or(getString("model_provider"), "openai"), origin: getString("source"), forkedFromID: getString("forked_from_id"),
	}
	if payload.Get("source.subagent").Exists() {
		parsed.parentThreadID = getString("source.subagent.thread_spawn.parent_thread_id")
		// Roles are configured and nicknames come from a list. The task's name is the model's text, so it is not used.
		parsed.agentName = cmp.Or(getString("agent_role"), getString("agent_nickname"), getString("source.subagent"), getString("source.subagent.other"), "subagent")
	}
	return parsed, parsed.threadID != ""
}

func readHeader(path string) (header, error) {
	start, err := jsonl.ParseHeader(path, source.HeaderBytes, getFirstObject)
	parsed, _ := parseHeader(start)
	return parsed, err
}
