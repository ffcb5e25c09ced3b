package jsonl

import (
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// GetType returns the member "type" of object, without a parse if it comes first.
func GetType(object string) string {
	if rest, ok := strings.CutPrefix(object, `{"type":"`); ok {
		if name, _, ok := strings.Cut(rest, `"`); ok {
			return name
		}
	}
	return gjson.Get(object, "type").Str
}

// CloneString copies a string or number out of its line, so that it can be retained.
func CloneString(value gjson.Result) string {
	if value.Type == gjson.Number {
		return strings.Clone(value.Raw)
	}
	return strings.Clone(value.Str)
}

// CloneUnlessEqual returns a string with the value of text that can be retained: retained, if that is equal.
func CloneUnlessEqual(text, retained string) string {
	if text == retained {
		return retained
	}
	return strings.Clone(text)
}

// ParseMilliseconds reads a duration. ok is false for anything but a number from zero to a year.
func ParseMilliseconds(value gjson.Result) (_ time.Duration, ok bool) {
	const year = 365 * 24 * 3600e3
	if value.Type != gjson.Number || value.Num < 0 || value.Num > year {
		return 0, false
	}
	return time.Duration(value.Num * float64(time.Millisecond)), true
}

// ParseTimestamp reads Unix milliseconds or RFC 3339. It returns the zero time for a year outside 2000 to 2200.
func ParseTimestamp(value gjson.Result) time.Time {
	if value.Type == gjson.String {
		return ParseTimeText(value.Str)
	}
	return LimitTimestamp(time.UnixMilli(value.Int()))
}

// ParseTimeText is [ParseTimestamp] for a string.
func ParseTimeText(text string) time.Time {
	parsed, _ := time.Parse(time.RFC3339, text) // zero if text is not a time
	return LimitTimestamp(parsed)
}

// LimitTimestamp returns the zero time for a year outside 2000 to 2200.
func LimitTimestamp(parsed time.Time) time.Time {
	const minSeconds, maxSeconds = 946684800, 7289654400
	if seconds := parsed.Unix(); seconds < minSeconds || seconds >= maxSeconds {
		return time.Time{}
	}
	return parsed
}

// JoinText returns the text of a content member, which is a string or an array of
// parts. A part counts if its type ends in "text". Thinking and images are left out.
func JoinText(content gjson.Result) string {
	if content.Type == gjson.String {
		return content.Str
	}
	var parts []string
	for _, part := range content.ForEach {
		if strings.HasSuffix(part.Get("type").Str, "text") {
			parts = append(parts, part.Get("text").Str)
		}
	}
	return strings.Join(parts, "\n")
}
