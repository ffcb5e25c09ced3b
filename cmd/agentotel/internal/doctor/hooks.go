package doctor

import (
	"io"
	"os"
	"os/exec"
	"slices"

	"github.com/agentotel/agentotel/cmd/agentotel/internal/registry"
	"github.com/agentotel/agentotel/source"
)

// checkHooks returns one check for each agent into which a hook, plugin or extension can be installed.
func checkHooks() (checks []check) {
	for _, agent := range registry.List[source.HookSource]() {
		result := checkHook(agent, registry.GetEnvironment())
		result.subject = agent.Describe().Name
		checks = append(checks, result)
		if result.status != disabled || slices.ContainsFunc(agent.Describe().Executables, isExecutable) {
			checks = append(checks, checkNativeExport(agent)...)
		}
	}
	return checks
}

func checkNativeExport(agent source.Source) (checks []check) {
	for _, variable := range registry.ListNativeExportVariables(agent, registry.GetEnvironment()) {
		checks = append(checks, check{
			status: warned, subject: agent.Describe().Name,
			message: variable + " is set, which also enables the agent's own export of internal spans, and of logs with shell commands",
			fix:     "if it is meant for agentotel, unset it and use agentotel's configuration file or AGENTOTEL_* variables",
		})
	}
	return checks
}

// WriteNativeExportWarnings writes the checks for variables that enable agent's own export, if any is set.
func WriteNativeExportWarnings(w io.Writer, agent source.Source) {
	if checks := checkNativeExport(agent); len(checks) > 0 {
		writeChecks(w, "Environment", checks)
	}
}

func checkHook(agent source.HookSource, environment source.Environment) check {
	description := agent.Describe()
	install := "run agentotel install " + description.Name
	hook, err := agent.CheckHook(environment)
	switch {
	case err != nil && hook.Installed:
		return check{status: failed, message: "the installation in " + hook.Path + " does not work", fix: install, evidence: err.Error()}
	case err != nil: // the user may not trace this agent at all
		return check{status: warned, message: "cannot read the agent's settings", evidence: err.Error()}
	case !hook.Installed && slices.ContainsFunc(description.Executables, isExecutable):
		return check{status: disabled, message: "not installed; to trace the agent's own terminal UI, " + install}
	case !hook.Installed:
		return check{status: disabled, message: "not installed, and the agent is not on the PATH"}
	case !isExecutable(hook.Program):
		return check{status: failed, message: hook.Path + " runs " + hook.Program + ", which is missing or not executable", fix: install}
	case !isThisProgram(hook.Program):
		return check{status: warned, message: hook.Path + " runs another copy of agentotel, " + hook.Program, fix: "to use this one, " + install}
	}
	message := "installed in " + hook.Path
	if hook.Instructions != "" {
		message += ". " + hook.Instructions
	}
	return check{status: passed, message: message}
}

func isExecutable(program string) bool {
	_, err := exec.LookPath(program)
	return err == nil
}

func isThisProgram(program string) bool {
	ownPath, _ := os.Executable() // an empty path fails below
	ownInfo, ownErr := os.Stat(ownPath)
	info, err := os.Stat(program)
	return ownErr == nil && err == nil && os.SameFile(ownInfo, info)
}
