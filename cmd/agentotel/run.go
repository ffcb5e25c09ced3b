package main

import (
	"errors"
	"os"
	"strings"
	"sync"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/agentotel/agentotel/cmd/agentotel/internal/launcher"
	"github.com/agentotel/agentotel/cmd/agentotel/internal/registry"
	"github.com/agentotel/agentotel/cmd/agentotel/internal/relay"
	"github.com/agentotel/agentotel/cmd/agentotel/internal/rundir"
	"github.com/agentotel/agentotel/cmd/agentotel/internal/session"
	"github.com/agentotel/agentotel/cmd/agentotel/internal/settings"
	"github.com/agentotel/agentotel/cmd/agentotel/internal/tracer"
	"github.com/agentotel/agentotel/source"
)

func newRun() *cobra.Command {
	command := &cobra.Command{
		Use:   "run [flags] -- CMD...",
		Short: "Run an agent and trace it",
		Long: `Run CMD and trace the agent that it is or starts. Its input, output, signals and exit status pass through unchanged.
An agent that writes no events to stdout, as in its terminal UI, gets a hook for this launch where it supports one.

Agents: ` + strings.Join(registry.ListNames[source.LaunchSource](), ", "),
		Example: `  agentotel run -- AGENT
  agentotel run --endpoint collector:4317 -- ./job.sh
  agentotel run --fail-on error,incomplete --summary "$GITHUB_STEP_SUMMARY" -- AGENT -p "fix the failing test"`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("run needs a command, as in: agentotel run -- AGENT [ARGUMENT...]")
			}
			return nil
		},
	}
	command.Flags().SetInterspersed(false)
	return withTracing(command, func(config tracer.Config, outputs tracer.Outputs, commandLine []string) int {
		launcher.ExecIfAddressSpaceIsLow(commandLine, notify)
		plan, prepareErr := launcher.Prepare(commandLine, config.GetSettings)
		config.Agent, config.ReadsOutput, config.Directory, config.AgentParentPID = plan.Agent, plan.ReadsOutput, plan.Directory, os.Getpid()
		config.CommandLine = commandLine
		if mayDrawOnTerminal := plan.Agent == nil || !plan.ReadsOutput; mayDrawOnTerminal && term.IsTerminal(int(os.Stderr.Fd())) {
			config.DeferMessages = true
		}
		t := tracer.Start(config)
		t.LogError(prepareErr)
		agent := plan.NewCommand()
		status, err := relay.Run(agent, t.Tap)
		if t.LogError(err); agent.Process != nil {
			outputs.NoRunReason = plan.NoRunReason
		}
		outputs.RemoveFiles = plan.RemoveFiles
		return t.Finish(status, outputs)
	})
}

func newPipe() *cobra.Command {
	command := &cobra.Command{
		Use:   "pipe",
		Short: "Trace the events on stdin, and copy them to stdout",
		Long: `Trace the events on stdin, and copy them to stdout. The format is detected.

Agents: ` + strings.Join(registry.ListNames[source.StreamSource](), ", "),
		Example: `  AGENT [ARGUMENT...] | agentotel pipe | jq .type`,
		Args:    cobra.NoArgs,
	}
	return withTracing(command, func(config tracer.Config, outputs tracer.Outputs, _ []string) int {
		launcher.ExecIfAddressSpaceIsLow([]string{"cat"}, notify)
		config.ReadsOutput, config.AgentParentPID = true, os.Getppid()
		t := tracer.Start(config)
		status, err := relay.Pipe(t.Tap)
		t.LogError(err)
		return t.Finish(status, outputs)
	})
}

// withTracing gives command the flags that run and pipe share, and exits with the status that run returns.
func withTracing(command *cobra.Command, run func(tracer.Config, tracer.Outputs, []string) (status int)) *cobra.Command {
	var outputs tracer.Outputs
	command.Flags().Var(&outputs.FailOn, "fail-on", "exit with 3 if a run has one of these `outcomes`: error, cancelled, incomplete")
	command.Flags().StringVar(&outputs.SummaryPath, "summary", "", "append a Markdown table of the runs to this `file` at exit")
	return withLazySettings(command, settings.All, func(loadSettings func() *settings.Settings, args []string) error {
		getSettings := sync.OnceValue(func() *settings.Settings {
			s := loadSettings()
			leaveReportToParent(s, command)
			return s
		})
		// After 2>&1, a message could land in the middle of one of the agent's lines.
		config := tracer.Config{GetSettings: getSettings, WriteMessage: notify, DeferMessages: relay.IsStderrMerged()}
		return exitStatus(run(config, outputs, args))
	})
}

// leaveReportToParent keeps a sub-agent, or a bridge under `run`, from overwriting a report whose name it has only inherited.
func leaveReportToParent(s *settings.Settings, command *cobra.Command) {
	isUnderRun := rundir.GetInherited() != "" && s.GetSource("report") != settings.Variable("report")
	if (isUnderRun || session.Nested(session.Inbound())) && !command.Flags().Changed("report") {
		s.Report = ""
	}
}

func newShim() *cobra.Command {
	return &cobra.Command{
		Use: launcher.ShimCommandName + " DIRECTORY CMD...", Short: "Execute an agent that a script under run has started",
		Hidden: true, DisableFlagParsing: true, Args: cobra.MinimumNArgs(2),
		RunE: func(_ *cobra.Command, args []string) error {
			err := launcher.ExecAgent(args[0], args[1:])
			notify(err.Error())
			return exitStatus(relay.GetStartErrorStatus(err))
		},
	}
}
