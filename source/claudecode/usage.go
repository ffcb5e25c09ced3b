package claudecode

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/internal/jsonscan"
)

// maxModels bounds a usageByModel, which a cursor stores.
const maxModels = 64

// parseUsage reads the usage of a response or of a modelUsage entry. Its input count excludes the cache in both.
func parseUsage(scanner *jsonscan.Scanner) (usage event.Usage, found bool) {
	for name := range scanner.IterateMembers {
		switch name {
		case "input_tokens", "inputTokens":
			usage.Input, found = scanner.ReadInt(), true
		case "output_tokens", "outputTokens":
			usage.Output, found = scanner.ReadInt(), true
		case "cache_read_input_tokens", "cacheReadInputTokens":
			usage.CacheRead = scanner.ReadInt()
		case "cache_creation_input_tokens", "cacheCreationInputTokens":
			usage.CacheWrite = scanner.ReadInt()
		case "thinkingTokens":
			usage.Reasoning = scanner.ReadInt()
		case "cacheCreationEphemeral1hInputTokens":
			usage.CacheWrite1h = scanner.ReadInt()
		case "output_tokens_details", "cache_creation":
			for name := range scanner.IterateMembers {
				switch name {
				case "thinking_tokens":
					usage.Reasoning = scanner.ReadInt()
				case "ephemeral_1h_input_tokens":
					usage.CacheWrite1h = scanner.ReadInt()
				}
			}
		}
	}
	usage.Input += usage.CacheRead + usage.CacheWrite
	return usage, found
}

// mergeUsage combines two reports of one response. Early ones have a placeholder for the output.
func mergeUsage(a, b event.Usage) event.Usage {
	return event.Usage{
		Input: max(a.Input, b.Input), CacheRead: max(a.CacheRead, b.CacheRead), CacheWrite: max(a.CacheWrite, b.CacheWrite),
		CacheWrite1h: max(a.CacheWrite1h, b.CacheWrite1h), Output: max(a.Output, b.Output), Reasoning: max(a.Reasoning, b.Reasoning),
		CostUSD: max(a.CostUSD, b.CostUSD),
	}
}

// subtractUsage returns the tokens of total that are not in part. No count is negative or above the count that contains it.
func subtractUsage(total, part event.Usage) (excess event.Usage) {
	excess.Input, excess.Output = max(0, total.Input-part.Input), max(0, total.Output-part.Output)
	excess.CacheRead = min(max(0, total.CacheRead-part.CacheRead), excess.Input)
	excess.CacheWrite = min(max(0, total.CacheWrite-part.CacheWrite), excess.Input-excess.CacheRead)
	excess.CacheWrite1h = min(max(0, total.CacheWrite1h-part.CacheWrite1h), excess.CacheWrite)
	excess.Reasoning = min(max(0, total.Reasoning-part.Reasoning), excess.Output)
	return excess
}

// usageByModel is one of Claude Code's totals, or the sum of the requests that have been read.
type usageByModel map[string]event.Usage

func parseUsageByModel(raw string) usageByModel {
	totals, scanner := usageByModel{}, jsonscan.New(raw)
	for model := range scanner.IterateMembers {
		usage, _ := parseUsage(&scanner)
		totals.add(model, usage)
	}
	return totals
}

// MarshalJSON is for a cursor. The encoding of [event.Usage] omits CacheWrite1h.
func (u usageByModel) MarshalJSON() ([]byte, error) {
	counts := make(map[string][6]int64, len(u))
	for model, usage := range u {
		counts[model] = [6]int64{usage.Input, usage.CacheRead, usage.CacheWrite, usage.CacheWrite1h, usage.Output, usage.Reasoning}
	}
	return json.Marshal(counts)
}

// UnmarshalJSON is the inverse of MarshalJSON.
func (u *usageByModel) UnmarshalJSON(text []byte) error {
	var counts map[string][6]int64
	err := json.Unmarshal(text, &counts)
	*u = usageByModel{}
	for model, c := range counts {
		(*u)[model] = event.Usage{Input: c[0], CacheRead: c[1], CacheWrite: c[2], CacheWrite1h: c[3], Output: c[4], Reasoning: c[5]}
	}
	return err
}

// add ignores a suffix such as [1m], which totals have and responses do not.
func (u usageByModel) add(model string, usage event.Usage) {
	model, _, _ = strings.Cut(model, "[")
	sum, exists := u[model]
	if !exists && len(u) >= maxModels {
		model, sum = "", u[""]
	}
	sum.Add(usage)
	u[strings.Clone(model)] = sum
}

func (u usageByModel) getSum() (sum event.Usage) {
	for _, usage := range u {
		sum.Add(usage)
	}
	return sum
}

// listExcess returns the usage in u that is not in recorded: that of requests without a line, such as a compaction's.
// The keys come from runningTotal, the session's total at that point, which a stream and a transcript both give.
func (u usageByModel) listExcess(recorded usageByModel, sessionID string, runningTotal event.Usage) (items []event.Request) {
	var itemSum event.Usage
	largestIndex := 0
	for _, model := range slices.Sorted(maps.Keys(u)) {
		if usage := subtractUsage(u[model], recorded[model]); usage != (event.Usage{}) {
			items = append(items, event.Request{Provider: providerName, Model: model, Usage: usage})
			if itemSum.Add(usage); usage.Input > items[largestIndex].Usage.Input {
				largestIndex = len(items) - 1
			}
		}
	}
	// Behind a gateway the totals can name a model differently from its responses, so the sum over all models decides.
	if excess := subtractUsage(u.getSum(), recorded.getSum()); excess == (event.Usage{}) || len(items) == 0 {
		return nil
	} else if excess != itemSum {
		items = items[largestIndex : largestIndex+1]
		items[0].Usage = excess
	}
	for i := range items {
		items[i].Key = event.NewKey(agentName, "total", sessionID, items[i].Model, strconv.FormatInt(runningTotal.Input, 10), strconv.FormatInt(runningTotal.Output, 10))
	}
	return items
}
