package codex

import (
	"slices"

	"github.com/agentotel/agentotel/internal/hookconfig"
	"github.com/agentotel/agentotel/source"
)

// hookTimeoutSeconds bounds Codex's wait for a hook that hangs. It is the most that SessionEnd accepts.
const hookTimeoutSeconds = 3

// newHooks has no Stop event: a failed run fires none, so the follower takes each run's end from the rollout.
// Codex stores a hash of each entry that the user has approved, so a change to these asks for approval again.
func newHooks(environment source.Environment) hookconfig.Hooks {
	return hookconfig.Hooks{
		Path: getConfigPath(environment, "hooks.json"), Agent: agentName, Timeout: hookTimeoutSeconds,
		Events:       []string{"UserPromptSubmit", "SessionEnd"},
		Instructions: "Start `codex` and trust the two new hooks when it asks. Until then Codex skips them, also in `codex exec`.",
	}
}

// InstallHook implements [source.HookSource].
func (Source) InstallHook(environment source.Environment, program string) (source.HookStatus, error) {
	status, err := newHooks(environment).Install(program)
	return source.HookStatus(status), err
}

// UninstallHook implements [source.HookSource].
func (Source) UninstallHook(environment source.Environment) (source.HookStatus, error) {
	status, err := newHooks(environment).Uninstall()
	return source.HookStatus(status), err
}

// CheckHook implements [source.HookSource].
func (Source) CheckHook(environment source.Environment) (source.HookStatus, error) {
	status, err := newHooks(environment).Check()
	return source.HookStatus(status), err
}

// ParseHook implements [source.FollowedSource].
func (Source) ParseHook(environment source.Environment, payload []byte) (source.HookEvent, error) {
	hook, err := hookconfig.ParsePayload(payload)
	if err != nil {
		return source.HookEvent{}, err
	}
	result := source.HookEvent{SessionID: hook.SessionID, AgentPID: hookconfig.GetAgentPID(environment.Getenv)}
	if hook.AgentID == "" { // a sub-agent's event has the root's session id, and may have its own rollout
		result.Path, result.SessionEnded = hook.TranscriptPath, hook.EventName == "SessionEnd"
	}
	// The payload does not say whether the background server ran the hook. A rollout that it writes does.
	header, _ := readHeader(hook.TranscriptPath)
	result.SharedProcess = header.origin != "exec" && header.origin != "cli"
	return result, nil
}

// WritesStream implements [source.LaunchSource].
func (Source) WritesStream(arguments []string) bool {
	arguments = source.CutAtSeparator(arguments)
	return (slices.Contains(arguments, "exec") || slices.Contains(arguments, "e")) &&
		(slices.Contains(arguments, "--json") || slices.Contains(arguments, "--experimental-json"))
}

// PrepareLaunch implements [source.LaunchSource]. It adds no hook, because Codex runs only those that the user has approved.
func (Source) PrepareLaunch(source.LaunchRequest) (source.Launch, error) { return source.Launch{}, nil }
