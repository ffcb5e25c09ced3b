package opencode

import (
	"strings"

	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/internal/jsonscan"
)

// storedUsage is the tokens and cost of a message or step. total is zero in older versions.
type storedUsage struct {
	total, input, output, reasoning, cacheRead, cacheWrite int64
	costUSD                                                float64
}

func (u *storedUsage) scanTokens(scanner *jsonscan.Scanner) {
	for name := range scanner.IterateMembers {
		switch name {
		case "total":
			u.total = scanner.ReadInt()
		case "input":
			u.input = scanner.ReadInt()
		case "output":
			u.output = scanner.ReadInt()
		case "reasoning":
			u.reasoning = scanner.ReadInt()
		case "cache":
			u.scanCache(scanner)
		}
	}
}

func (u *storedUsage) scanCache(scanner *jsonscan.Scanner) {
	for name := range scanner.IterateMembers {
		switch name {
		case "read":
			u.cacheRead = scanner.ReadInt()
		case "write":
			u.cacheWrite = scanner.ReadInt()
		}
	}
}

// normalize adds up the counts, which are disjoint. In older versions, however, output includes reasoning,
// except from Gemini and Grok models: total shows which is the case, or else model does.
func (u *storedUsage) normalize(model string) event.Usage {
	usage := event.Usage{
		Input: u.input + u.cacheRead + u.cacheWrite, CacheRead: u.cacheRead, CacheWrite: u.cacheWrite, Output: u.output, Reasoning: u.reasoning,
	}
	includesReasoning := u.total == usage.Input+u.output || u.total == 0 && !strings.Contains(model, "gemini") && !strings.Contains(model, "grok")
	if includesReasoning && 0 < u.reasoning && u.reasoning <= u.output {
		return usage // the stored cost charges that reasoning twice, so the adapter estimates the cost
	}
	usage.Output, usage.CostUSD = u.output+u.reasoning, u.costUSD
	return usage
}
