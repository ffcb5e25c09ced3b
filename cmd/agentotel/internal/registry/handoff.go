package registry

import (
	"os"
	"strconv"
	"time"

	"github.com/agentotel/agentotel/adapter"
	"github.com/agentotel/agentotel/cmd/agentotel/internal/handoff"
	"github.com/agentotel/agentotel/pi"
	"github.com/agentotel/agentotel/source"
	"github.com/agentotel/agentotel/source/codex"
)

// Launch is what `run` or `pipe` knows of the process whose stdout it reads.
type Launch struct {
	Start time.Time
	// CommandLine is empty for `pipe`.
	CommandLine []string
	// ParentPID is the process that started the agent.
	ParentPID int
	// IsRelayed says that another agentotel has traced the output.
	IsRelayed bool
}

// WrapStream returns the sink for agent's stdout. For pi it agrees with the extension, which sees the
// same events, on who records them. For Codex it leaves out a total that includes earlier launches.
func WrapStream(agent source.Source, stream *adapter.Stream, launch Launch, notify func(string)) source.Sink {
	switch agent.(type) {
	case pi.Source:
		if !launch.IsRelayed {
			return handoff.NewReader(stream, launch.ParentPID, notify)
		}
	case codex.Source:
		return codex.OmitInheritedUsage(stream, codex.Launch{Start: launch.Start, CommandLine: launch.CommandLine}, func() {
			notify("1 run of Codex has no tokens: its stream gives only the total of a resumed or forked thread, and its rollout is not on this machine")
		})
	}
	return stream
}

// ListReaderVariables returns the variables that tell an agent's extension that this process reads its stdout.
func ListReaderVariables() []string {
	return []string{handoff.ReaderVariable + "=" + strconv.Itoa(os.Getpid())}
}
