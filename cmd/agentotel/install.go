package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/agentotel/agentotel/cmd/agentotel/internal/doctor"
	"github.com/agentotel/agentotel/cmd/agentotel/internal/registry"
	"github.com/agentotel/agentotel/cmd/agentotel/internal/settings"
	"github.com/agentotel/agentotel/source"
)

func newInstall() *cobra.Command {
	return newHookCommand("install", "Add a hook to an agent, so that it is always traced", func(agent source.HookSource, environment source.Environment) error {
		program, err := getProgramPath()
		if err != nil {
			return err
		}
		status, err := agent.InstallHook(environment, program)
		if err == nil {
			fmt.Println(strings.TrimSpace("Installed " + status.Path + "\n" + status.Instructions))
			doctor.WriteNativeExportWarnings(os.Stdout, agent)
		}
		return err
	})
}

func newUninstall() *cobra.Command {
	return newHookCommand("uninstall", "Remove the hook from an agent", func(agent source.HookSource, environment source.Environment) error {
		status, err := agent.UninstallHook(environment)
		if err != nil {
			return err
		}
		if _, statErr := os.Stat(status.Path); !status.Installed {
			fmt.Println("Nothing is installed at", status.Path)
		} else if statErr == nil {
			fmt.Println("Removed the hook from", status.Path)
		} else {
			fmt.Println("Removed", status.Path)
		}
		return nil
	})
}

func newHookCommand(verb, short string, run func(source.HookSource, source.Environment) error) *cobra.Command {
	names := registry.ListNames[source.HookSource]()
	command := &cobra.Command{
		Use: verb + " AGENT", Short: short, ValidArgs: names,
		Long:    short + ". The agent's other settings stay as they are.\n\nAgents: " + strings.Join(names, ", "),
		Example: fmt.Sprintf("  agentotel %s %s\n  agentotel %[1]s %[2]s --agent-dir ~/work/agent", verb, registry.GetDefault().Describe().Name),
	}
	agentDirectory := command.Flags().String("agent-dir", "", "the agent's configuration `directory` (default: where the agent looks for it)")
	return withLazySettings(command, 0, func(_ func() *settings.Settings, args []string) error {
		agent, found := registry.Find[source.HookSource](strings.Join(args, " "))
		if !found {
			return usageError{fmt.Errorf("name one agent (%s), as in: agentotel %s %s", strings.Join(names, ", "), verb, names[0])}
		}
		environment := registry.GetEnvironment()
		if *agentDirectory != "" {
			relocatable, isRelocatable := agent.(source.RelocatableSource)
			if !isRelocatable {
				return usageError{fmt.Errorf("--agent-dir is not supported for %s", args[0])}
			}
			directory := *agentDirectory
			if !strings.HasPrefix(directory, "~") { // a source expands that
				directory, _ = filepath.Abs(directory) // fails only without a working directory
			}
			environment.Getenv = func(name string) string {
				if name == relocatable.GetDirectoryVariable() {
					return directory
				}
				return os.Getenv(name)
			}
		}
		return run(agent, environment)
	})
}

// getProgramPath prefers this program's name on PATH, which can be a link that survives an upgrade.
func getProgramPath() (string, error) {
	executable, err := os.Executable()
	if onPath, _ := exec.LookPath("agentotel"); filepath.IsAbs(onPath) && err == nil {
		executableInfo, executableErr := os.Stat(executable)
		if info, err := os.Stat(onPath); executableErr == nil && err == nil && os.SameFile(executableInfo, info) {
			return onPath, nil
		}
	}
	return executable, err
}
