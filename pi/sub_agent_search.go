package pi

import (
	"context"
	"path/filepath"
	"slices"

	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/source"
)

// maxSubsetCandidates bounds the sessions whose subsets are tried. Of more, only each one and all together are.
const maxSubsetCandidates = 12

// subAgentSearch finds the sub-agents that stored their sessions as any other pi does, which would otherwise count
// twice if their call reports usage. No file names the other. Sessions belong to a call if they were created during it,
// and the tokens of their runs during it add up to exactly those that it reports.
type subAgentSearch struct {
	ctx     context.Context
	request source.ReadRequest
	emit    func(*source.Run) error
	// linkedRuns has the runs that have sub-agents or are ones, so that none gets a second parent or is its own ancestor.
	linkedRuns map[event.Key]bool
}

// emitWithSubAgents emits run, and then the sub-agents of its calls that report usage, which it removes from those calls.
func (s *subAgentSearch) emitWithSubAgents(run *source.Run) error {
	var subAgents []*source.Run
	if hasToolUsage(run) {
		for _, call := range listCalls([]*source.Run{run}) {
			if call.reportsUsage {
				subAgents = append(subAgents, s.linkSubAgents(&call)...)
			}
		}
	}
	if err := s.emit(run); err != nil {
		return err
	}
	for _, subAgent := range subAgents {
		if err := s.emitWithSubAgents(subAgent); err != nil {
			return err
		}
	}
	return nil
}

func hasToolUsage(run *source.Run) bool {
	for i := range run.Events {
		if e := &run.Events[i]; e.Type == event.ToolEnd && e.Request.Usage != (event.Usage{}) {
			return true
		}
	}
	return false
}

func (s *subAgentSearch) linkSubAgents(call *storedCall) []*source.Run {
	if s.linkedRuns == nil {
		s.linkedRuns = map[event.Key]bool{}
	}
	s.linkedRuns[call.run.Key] = true
	var candidates [][]*source.Run
	for _, path := range listSessionsCreatedBetween(filepath.Dir(s.request.Path), call.start.Time, call.resultTime) {
		if runs := s.readRunsDuring(path, call); len(runs) > 0 {
			candidates = append(candidates, runs)
		}
	}
	// A tool may or may not add what its sub-agents' own tools report.
	reported := tokenCounts{call.end.Request.Usage.Input, call.end.Request.Usage.Output}
	subAgents := selectSessions(candidates, reported, true)
	if subAgents == nil {
		subAgents = selectSessions(candidates, reported, false)
	}
	for _, subAgent := range subAgents {
		s.linkedRuns[subAgent.Key] = true
		call.addSubAgent(subAgent)
	}
	return subAgents
}

// readRunsDuring ignores errors: the file is also read as a session of its own, which reports them.
func (s *subAgentSearch) readRunsDuring(path string, call *storedCall) (runs []*source.Run) {
	_, _ = readFile(s.ctx, source.ReadRequest{Path: path, Captures: s.request.Captures}, false, func(run *source.Run) error {
		if start, end := getTimeRange(run); !s.linkedRuns[run.Key] && !start.Before(call.start.Time) && !end.After(call.resultTime) {
			runs = append(runs, run)
		}
		return nil
	})
	return runs
}

type tokenCounts struct{ input, output int64 }

func sumTokens(runs []*source.Run, includeTools bool) (sum tokenCounts) {
	for _, run := range runs {
		for i := range run.Events {
			if e := &run.Events[i]; includeTools || e.Type != event.ToolEnd {
				sum = tokenCounts{sum.input + e.Request.Usage.Input, sum.output + e.Request.Usage.Output}
			}
		}
	}
	return sum
}

// selectSessions returns the runs of some sessions whose tokens add up to expected, or nil.
func selectSessions(sessions [][]*source.Run, expected tokenCounts, includeTools bool) (selected []*source.Run) {
	if expected == (tokenCounts{}) {
		return nil
	}
	sums := make([]tokenCounts, len(sessions))
	for i, runs := range sessions {
		if sums[i] = sumTokens(runs, includeTools); sums[i] == expected {
			return runs
		}
	}
	if all := slices.Concat(sessions...); sumTokens(all, includeTools) == expected {
		return all
	} else if len(sessions) > maxSubsetCandidates {
		return nil
	}
	for subset := range 1 << len(sessions) {
		var sum tokenCounts
		selected = selected[:0]
		for i, runs := range sessions {
			if subset>>i&1 == 1 {
				sum, selected = tokenCounts{sum.input + sums[i].input, sum.output + sums[i].output}, append(selected, runs...)
			}
		}
		if sum == expected {
			return selected
		}
	}
	return nil
}
