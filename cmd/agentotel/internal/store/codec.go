package store

import (
	"encoding/binary"
	"errors"
	"math"
	"time"

	"github.com/agentotel/agentotel/event"
)

var errMalformedRow = errors.New("a row is malformed")

// codec encodes or decodes the binary columns, so that one function defines each layout for both
// directions. A row for each request, or JSON, would take longer to write than the session files take to parse.
//
// Integers are signed varints, and floats are 8 bytes, little-endian. A string or a list follows its length.
type codec struct {
	data      []byte
	decoding  bool
	malformed bool
}

func encode(layout func(*codec)) []byte {
	c := codec{data: make([]byte, 0, 256)}
	layout(&c)
	return c.data
}

func decode(data []byte, layout func(*codec)) error {
	c := codec{data: data, decoding: true}
	if layout(&c); c.malformed || len(c.data) > 0 {
		return errMalformedRow
	}
	return nil
}

// take returns the next count bytes, or nil if there are fewer.
func (c *codec) take(count int) (taken []byte) {
	if count < 0 || count > len(c.data) {
		c.data, c.malformed = nil, true
		return nil
	}
	taken, c.data = c.data[:count], c.data[count:]
	return taken
}

func codeIntegers[T ~uint8 | ~int | ~int64](c *codec, values ...*T) {
	if !c.decoding {
		data := c.data
		for _, value := range values {
			data = binary.AppendVarint(data, int64(*value))
		}
		c.data = data
		return
	}
	for _, value := range values {
		decoded, size := binary.Varint(c.data)
		*value, c.malformed = T(decoded), c.malformed || size <= 0
		c.take(size)
	}
}

func (c *codec) codeFlags(values ...*bool) {
	bits := 0
	for i, value := range values {
		if *value {
			bits |= 1 << i
		}
	}
	if codeIntegers(c, &bits); c.decoding {
		for i, value := range values {
			*value = bits&(1<<i) != 0
		}
	}
}

func (c *codec) codeBytes(value []byte) {
	if c.decoding {
		copy(value, c.take(len(value)))
	} else {
		c.data = append(c.data, value...)
	}
}

func (c *codec) codeFloat(value *float64) {
	var bytes [8]byte
	binary.LittleEndian.PutUint64(bytes[:], math.Float64bits(*value))
	if c.codeBytes(bytes[:]); c.decoding {
		*value = math.Float64frombits(binary.LittleEndian.Uint64(bytes[:]))
	}
}

// codeTime stores Unix nanoseconds, and 0 for the zero time.
func (c *codec) codeTime(value *time.Time) {
	var nanoseconds int64
	if !value.IsZero() {
		nanoseconds = value.UnixNano()
	}
	if codeIntegers(c, &nanoseconds); c.decoding && nanoseconds != 0 {
		*value = time.Unix(0, nanoseconds)
	}
}

func (c *codec) codeStrings(values ...*string) {
	for _, value := range values {
		length := len(*value)
		if codeIntegers(c, &length); c.decoding {
			*value = string(c.take(length))
		} else {
			c.data = append(c.data, *value...)
		}
	}
}

// codeRepeatedString stores only a flag for a value that equals *previous, as most in a list do.
func (c *codec) codeRepeatedString(value, previous *string) {
	changed := *value != *previous
	if c.codeFlags(&changed); changed {
		c.codeStrings(value)
		*previous = *value
	} else if c.decoding {
		*value = *previous
	}
}

func codeList[T any](c *codec, list *[]T, codeItem func(*T)) {
	length := len(*list)
	if codeIntegers(c, &length); c.decoding {
		if length < 0 || length > len(c.data) {
			c.malformed = true
			return
		}
		*list = make([]T, length)
	}
	for i := range *list {
		codeItem(&(*list)[i])
	}
}

func (c *codec) codeUsage(usage *event.Usage) {
	codeIntegers(c, &usage.Input, &usage.CacheRead, &usage.CacheWrite, &usage.CacheWrite1h, &usage.Output, &usage.Reasoning)
	c.codeFloat(&usage.CostUSD)
}

// codeSummary is the layout of runs.summary. The other columns repeat the fields that queries filter by.
func (r *Run) codeSummary(c *codec) {
	c.codeBytes(r.Key[:])
	c.codeBytes(r.SpanID[:])
	c.codeBytes(r.ParentSpanID[:])
	c.codeStrings(&r.ID, &r.TraceID, &r.SessionID, &r.Agent, &r.Model, &r.Service, &r.Source, &r.Project, &r.Step, &r.Destination)
	c.codeFlags(&r.Nested, &r.Sampled, &r.Standalone, &r.Duplicate, &r.Open, &r.Exported, &r.readFromFile)
	c.codeTime(&r.Start)
	c.codeTime(&r.StepStart)
	codeIntegers(c, &r.Duration)
	codeIntegers(c, &r.Origin)
	codeIntegers(c, &r.Outcome)
	codeIntegers(c, &r.Boundary)
	codeIntegers(c, &r.Failure)
	codeIntegers(c, &r.ownerID, &r.streamTotalTokens)
	codeIntegers(c, &r.PID, &r.Turns, &r.Requests, &r.Retries, &r.ToolErrors, &r.UnpricedRequests, &r.InvalidNumbers, &r.SpansDropped)
	for category := range r.Tools {
		var counts [event.NumOutcomes]*int
		for outcome := range counts {
			counts[outcome] = &r.Tools[category][outcome]
		}
		codeIntegers(c, counts[:]...)
	}
	c.codeUsage(&r.Usage)
	c.codeFloat(&r.EstimatedCostUSD)
}

// codeDetails is the layout of runs.details.
func (r *Run) codeDetails(c *codec) {
	var provider, model, toolName string
	codeList(c, &r.Records, func(record *Record) {
		c.codeBytes(record.Key[:])
		c.codeBytes(record.SpanID[:])
		c.codeFlags(&record.streamed)
		codeIntegers(c, &record.Kind)
		codeIntegers(c, &record.CostSource)
		c.codeTime(&record.Time)
		c.codeRepeatedString(&record.Provider, &provider)
		c.codeRepeatedString(&record.Model, &model)
		c.codeUsage(&record.Usage)
	})
	codeList(c, &r.ToolCalls, func(call *ToolCall) {
		c.codeBytes(call.SpanID[:])
		c.codeRepeatedString(&call.Name, &toolName)
		codeIntegers(c, &call.Outcome)
		c.codeTime(&call.Start)
		codeIntegers(c, &call.Duration)
	})
}
