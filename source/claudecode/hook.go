package claudecode

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/agentotel/agentotel/internal/hookconfig"
	"github.com/agentotel/agentotel/source"
)

// hookTimeoutSeconds bounds Claude Code's wait for a hook that hangs. Its default is 600.
const hookTimeoutSeconds = 3

// newHooks has no tool or Stop event: the follower takes those from the transcript.
// UserPromptSubmit restarts a follower that has exited.
func newHooks(path string) hookconfig.Hooks {
	return hookconfig.Hooks{
		Path: path, Agent: agentName, Timeout: hookTimeoutSeconds,
		Events:       []string{"SessionStart", "UserPromptSubmit", "SessionEnd"},
		Instructions: "Restart any Claude Code session that is already open.",
	}
}

func newUserHooks(environment source.Environment) hookconfig.Hooks {
	return newHooks(getConfigPath(environment, "settings.json"))
}

// InstallHook implements [source.HookSource].
func (Source) InstallHook(environment source.Environment, program string) (source.HookStatus, error) {
	hooks := newUserHooks(environment)
	if hooks.IsEnabled("/disableAllHooks") {
		hooks.Instructions = `Remove "disableAllHooks" from that file: no hook runs while it is true.`
	}
	status, err := hooks.Install(program)
	return source.HookStatus(status), err
}

// UninstallHook implements [source.HookSource].
func (Source) UninstallHook(environment source.Environment) (source.HookStatus, error) {
	status, err := newUserHooks(environment).Uninstall()
	return source.HookStatus(status), err
}

// CheckHook implements [source.HookSource].
func (Source) CheckHook(environment source.Environment) (source.HookStatus, error) {
	hooks := newUserHooks(environment)
	status, err := hooks.Check()
	if err == nil && status.Installed && hooks.IsEnabled("/disableAllHooks") {
		err = fmt.Errorf(`%s sets "disableAllHooks", so the hook does not run`, hooks.Path)
	}
	return source.HookStatus(status), err
}

// ParseHook implements [source.FollowedSource].
func (Source) ParseHook(environment source.Environment, payload []byte) (source.HookEvent, error) {
	hook, err := hookconfig.ParsePayload(payload)
	pid, _ := strconv.Atoi(environment.Getenv("CLAUDE_PID")) // older versions do not set it
	if pid <= 0 {
		pid = hookconfig.GetAgentPID(environment.Getenv)
	}
	return source.HookEvent{SessionID: hook.SessionID, Path: hook.TranscriptPath, SessionEnded: hook.EventName == "SessionEnd", AgentPID: pid}, err
}

// WritesStream implements [source.LaunchSource]. The format "json" has only totals, so a hook traces it better.
func (Source) WritesStream(arguments []string) bool {
	options := source.CutAtSeparator(arguments)
	index := slices.Index(options, "--output-format")
	return slices.Contains(options, "--output-format=stream-json") || index >= 0 && index+1 < len(options) && options[index+1] == "stream-json"
}

// subcommands start no session.
var subcommands = []string{
	"agents", "auth", "auto-mode", "config", "doctor", "install", "mcp", "migrate-installer", "plugin", "plugins", "setup-token", "update", "upgrade",
}

// PrepareLaunch implements [source.LaunchSource]. It adds the hook as a plugin,
// because --plugin-dir can be repeated, whereas a second --settings would replace the user's.
func (Source) PrepareLaunch(request source.LaunchRequest) (source.Launch, error) {
	options := source.CutAtSeparator(request.Arguments)
	skipsHooks := slices.Contains(options, "--bare") || len(options) > 0 && slices.Contains(subcommands, options[0])
	if !request.AddHook || skipsHooks {
		return source.Launch{}, nil
	}
	directory := filepath.Join(request.Directory, "claude-code-plugin")
	manifestPath := filepath.Join(directory, ".claude-plugin", "plugin.json")
	if _, err := newHooks(filepath.Join(directory, "hooks", "hooks.json")).Install(request.Program); err != nil {
		return source.Launch{}, err
	}
	if err := errors.Join(os.MkdirAll(filepath.Dir(manifestPath), 0o700), os.WriteFile(manifestPath, []byte(`{"name": "agentotel"}`), 0o600)); err != nil {
		return source.Launch{}, err
	}
	return source.Launch{Arguments: []string{"--plugin-dir=" + directory}, HookAdded: true}, nil
}
