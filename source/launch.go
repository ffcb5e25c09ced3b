package source

import "slices"

// LaunchSource is an agent whose command line `agentotel run` understands.
type LaunchSource interface {
	Source
	// WritesStream reports whether the agent writes events to stdout with these arguments, which follow its executable.
	WritesStream(arguments []string) bool
	// PrepareLaunch returns the changes for one launch. It does not write outside request.Directory.
	PrepareLaunch(request LaunchRequest) (Launch, error)
}

// CutAtSeparator returns the arguments before "--", which ends the options.
func CutAtSeparator(arguments []string) []string {
	if index := slices.Index(arguments, "--"); index >= 0 {
		return arguments[:index]
	}
	return arguments
}

// LaunchRequest describes one launch of an agent.
type LaunchRequest struct {
	Environment Environment
	// Arguments follow the agent's executable.
	Arguments []string
	// AddHook asks for a hook that lasts for this launch. It is false when the stream or an installed hook is used.
	AddHook bool
	// Program is agentotel's absolute path.
	Program string
	// Directory is private, and is removed when the agent has exited.
	Directory string
}

// Launch is how to change an agent's command. The zero value changes nothing.
type Launch struct {
	// Arguments are inserted directly after the agent's executable.
	Arguments []string
	// Variables are added to the environment, as NAME=value.
	Variables []string
	// RemovedVariables names the OTEL_* variables that would enable the agent's own export. They still configure agentotel.
	RemovedVariables []string
	// HookAdded is true if Arguments or Variables add the hook. Otherwise `run` says what to install.
	HookAdded bool
}

// RelocatableSource is an agent whose configuration directory a variable can move. `install --agent-dir` sets that variable.
type RelocatableSource interface {
	Source
	GetDirectoryVariable() string
}
