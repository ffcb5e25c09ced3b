package main

import (
	"strings"

	"github.com/agentotel/agentotel/event"
)

type reply struct {
	text  string
	calls []toolCall
	usage event.Usage
}

type toolCall struct{ id, order string }

// askModel stands in for a provider's client. It looks up the prompt's last word, then says what it got.
func askModel(prompt string, results []string) reply {
	if len(results) == 0 {
		order := prompt[strings.LastIndex(prompt, " ")+1:]
		return reply{calls: []toolCall{{id: "call_1", order: order}}, usage: event.Usage{Input: 120, Output: 15}}
	}
	return reply{text: "Your order: " + results[0], usage: event.Usage{Input: 150, Output: 9}}
}
