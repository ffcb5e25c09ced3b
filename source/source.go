// Package source defines what agentotel needs to know of an agent.
//
// A [Source] names the agent and its built-in tools. It also implements any of
// [StreamSource], [SessionSource] and [HookSource]. A source emits events and
// never imports the adapter, so one reader serves import, usage and live tracing.
package source

import (
	"path/filepath"

	"github.com/agentotel/agentotel/event"
)

// Source is one kind of agent. Its methods are safe for concurrent use.
type Source interface {
	Describe() Description
}

// Description is what is constant about an agent.
type Description struct {
	// Name is the argument of `agentotel install`, and the default agent and service name.
	Name string
	// Executables are the names of the agent's programs, without an extension.
	Executables []string
	// Tools gives the category of each built-in tool.
	Tools map[string]event.Category
}

// Environment is the user's home directory and variables. A source reads neither from the process.
type Environment struct {
	// HomeDirectory is empty for a user without one.
	HomeDirectory string
	Getenv        func(name string) string
}

// ResolvePath returns the path of name in the directory that variable names or, if that is unset,
// in defaultDirectory under HomeDirectory. It returns "" if neither is known.
func (e Environment) ResolvePath(variable, defaultDirectory, name string) string {
	if directory := e.Getenv(variable); directory != "" {
		return filepath.Join(directory, name)
	}
	if e.HomeDirectory == "" {
		return ""
	}
	return filepath.Join(e.HomeDirectory, defaultDirectory, name)
}

// Sink receives events, as an adapter's Stream does. The event is valid only
// during the call; its strings may be retained. If the sink also has a method
//
//	Captures() event.ContentKind
//
// then text of those kinds, and no other, is read into the events.
type Sink interface {
	Record(*event.Event)
}

// GetCaptures returns the kinds of content that sink accepts now.
func GetCaptures(sink Sink) event.ContentKind {
	if capturing, ok := sink.(interface{ Captures() event.ContentKind }); ok {
		return capturing.Captures()
	}
	return 0
}

// CloseSink calls the Close method of sink, if it has one.
func CloseSink(sink Sink) {
	if closer, ok := sink.(interface{ Close() }); ok {
		closer.Close()
	}
}

// Counts says what has been read. Blank lines are not counted.
type Counts struct {
	Lines int64 `json:"lines"`
	// Unknown lines are JSON objects of a type that is not known.
	Unknown int64 `json:"unknown"`
	// Malformed lines are not JSON objects, or are truncated.
	Malformed int64 `json:"malformed"`
	// Oversized lines are longer than 64 MiB.
	Oversized int64 `json:"oversized"`
}

// Add adds other to c.
func (c *Counts) Add(other Counts) {
	c.Lines += other.Lines
	c.Unknown += other.Unknown
	c.Malformed += other.Malformed
	c.Oversized += other.Oversized
}
