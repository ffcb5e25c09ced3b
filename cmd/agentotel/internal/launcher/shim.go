package launcher

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/agentotel/agentotel/cmd/agentotel/internal/registry"
	"github.com/agentotel/agentotel/cmd/agentotel/internal/watchdog"
	"github.com/agentotel/agentotel/source"
)

// ShimCommandName is the hidden command that calls [ExecAgent] with its arguments.
const ShimCommandName = "launch"

// addShims traces the agents that a script starts. Each agent on PATH that needs a hook, or a variable removed,
// gets a script of the same name, first on PATH, that prepares the launch and then executes the agent.
func (p *Plan) addShims() error {
	program, err := os.Executable()
	if err != nil || runtime.GOOS == "windows" { // which has no exec
		return err
	}
	shimDirectory, shimCount := filepath.Join(string(p.Directory), "bin"), 0
	for _, agent := range registry.List[source.LaunchSource]() {
		for _, name := range agent.Describe().Executables {
			if _, err := exec.LookPath(name); err != nil {
				continue
			}
			isInstalled, _ := checkHook(agent) // doctor reports one that cannot work
			if isInstalled && len(registry.ListNativeExportVariables(agent, registry.GetEnvironment())) == 0 {
				continue
			}
			script := fmt.Sprintf("#!/bin/sh\nexec %s %s %s %s \"$@\"\n", quoteShellWord(program), ShimCommandName, quoteShellWord(shimDirectory), name)
			if err := os.MkdirAll(shimDirectory, 0o700); err != nil {
				return err
			}
			if err := os.WriteFile(filepath.Join(shimDirectory, name), []byte(script), 0o700); err != nil {
				return err
			}
			shimCount++
		}
	}
	if shimCount > 0 {
		p.environment = append(p.environment, "PATH="+shimDirectory+string(os.PathListSeparator)+os.Getenv("PATH"))
	}
	return nil
}

func quoteShellWord(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }

// ExecAgent replaces this process with the agent that a shim in shimDirectory stands for. It returns only on failure.
func ExecAgent(shimDirectory string, commandLine []string) error {
	searchPath := slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), func(directory string) bool { return filepath.Clean(directory) == shimDirectory })
	if err := os.Setenv("PATH", strings.Join(searchPath, string(os.PathListSeparator))); err != nil {
		return err
	}
	executable, err := exec.LookPath(commandLine[0])
	if executable == "" { // a result relative to the working directory comes with an error, and the shell would run it
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), prepareTimeout)
	defer cancel()
	launch, _ := watchdog.Call(ctx, func() source.Launch { return prepareShimLaunch(filepath.Dir(shimDirectory), commandLine) })
	commandLine, environment := applyLaunch(launch, commandLine, 0, os.Environ())
	return syscall.Exec(executable, commandLine, environment)
}

// prepareShimLaunch asks for a hook also if the agent writes events, since the script may
// redirect them. After a failure the launch is unchanged, and `run` says that it saw no run.
func prepareShimLaunch(runDirectory string, commandLine []string) source.Launch {
	agent, _ := findAgent(commandLine)
	directory, err := os.MkdirTemp(runDirectory, "launch-")
	if agent == nil || err != nil {
		return source.Launch{}
	}
	isInstalled, _ := checkHook(agent)
	launch, err := prepareLaunch(agent, commandLine[1:], !isInstalled, directory)
	if err != nil {
		return source.Launch{}
	}
	return launch
}
