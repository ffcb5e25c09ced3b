package genaihttp

import (
	"strings"
	"testing"
)

func TestKeyFilterMatchesAtEveryOffset(t *testing.T) {
	filter := newKeyFilter("name", "usage")
	for member, expected := range map[string]bool{
		`"name":1`: true, `"usage":{}`: true, "\"usage\" \t:\r {}": true, `"usage":null,"name":"a"`: true,
		`"usage":null`: false, `"usage" : null`: false, `"role":"name"`: false, `"text":"\"usage\":;1"`: false, `"names":1`: false,
	} {
		for leadingCount := range 9 {
			for trailingCount := range 9 {
				data := "{" + strings.Repeat(" ", leadingCount) + member + strings.Repeat(" ", trailingCount) + "}"
				if actual := filter.mayMatch([]byte(data)); actual != expected {
					t.Errorf("mayMatch(%q) is %v, expected %v", data, actual, expected)
				}
			}
		}
	}
}
