// Package registry lists the agents that the command knows. A new agent is one line here.
package registry

import (
	"os"
	"slices"

	"github.com/agentotel/agentotel/pi"
	"github.com/agentotel/agentotel/source"
	"github.com/agentotel/agentotel/source/claudecode"
	"github.com/agentotel/agentotel/source/codex"
	"github.com/agentotel/agentotel/source/geminicli"
	"github.com/agentotel/agentotel/source/opencode"
)

// sources begins with the default agent.
var sources = []source.Source{
	pi.Source{},
	claudecode.Source{},
	codex.Source{},
	geminicli.Source{},
	opencode.Source{},
}

// GetDefault returns the agent that is assumed when nothing names one.
func GetDefault() source.Source { return sources[0] }

// List returns the sources that implement T.
func List[T source.Source]() (matching []T) {
	for _, candidate := range sources {
		if typed, ok := candidate.(T); ok {
			matching = append(matching, typed)
		}
	}
	return matching
}

// Find returns the source called name, if it implements T.
func Find[T source.Source](name string) (found T, ok bool) {
	for _, candidate := range List[T]() {
		if candidate.Describe().Name == name {
			return candidate, true
		}
	}
	return found, false
}

// GetEnvironment returns this process's home directory and variables.
func GetEnvironment() source.Environment {
	home, _ := os.UserHomeDir() // empty for a user without one
	return source.Environment{HomeDirectory: home, Getenv: os.Getenv}
}

// ListNames returns the names of the sources that implement T.
func ListNames[T source.Source]() (names []string) {
	for _, candidate := range List[T]() {
		names = append(names, candidate.Describe().Name)
	}
	return names
}

// ListNativeExportVariables returns the variables in environment that also enable the agent's own export. `run` removes them.
func ListNativeExportVariables(agent source.Source, environment source.Environment) []string {
	launched, isLaunched := agent.(source.LaunchSource)
	if !isLaunched {
		return nil
	}
	launch, _ := launched.PrepareLaunch(source.LaunchRequest{Environment: environment}) // only adding a hook can fail
	return slices.DeleteFunc(launch.RemovedVariables, func(name string) bool { return environment.Getenv(name) == "" })
}
