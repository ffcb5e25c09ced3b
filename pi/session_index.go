package pi

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

// directoryIndexes maps a directory to its *directoryIndex. Without it, each call that reports usage would list every session.
var directoryIndexes sync.Map

// directoryIndex has the entries of a directory as of its modification time.
type directoryIndex struct {
	modified time.Time
	// sessions is sorted by creation time.
	sessions           []indexedSession
	projectDirectories []string
}

type indexedSession struct {
	name      string
	createdAt time.Time
}

// isProjectDirectoryName reports whether name has the form --<working directory>--, under which pi stores sessions by default.
func isProjectDirectoryName(name string) bool {
	return strings.HasPrefix(name, "--") && strings.HasSuffix(name, "--")
}

// listSessionsCreatedBetween searches directory and, if that is one project's, those of the other projects.
func listSessionsCreatedBetween(directory string, start, end time.Time) (paths []string) {
	directories := []string{directory}
	if isProjectDirectoryName(filepath.Base(directory)) {
		directories = getDirectoryIndex(filepath.Dir(directory)).projectDirectories
	}
	for _, directory := range directories {
		sessions := getDirectoryIndex(directory).sessions
		index, _ := slices.BinarySearchFunc(sessions, start, func(session indexedSession, t time.Time) int { return session.createdAt.Compare(t) })
		for ; index < len(sessions) && !sessions[index].createdAt.After(end); index++ {
			paths = append(paths, filepath.Join(directory, sessions[index].name))
		}
	}
	return paths
}

// getDirectoryIndex returns an empty index for a directory that cannot be read.
func getDirectoryIndex(directory string) *directoryIndex {
	info, err := os.Stat(directory)
	if err != nil || !info.IsDir() {
		return &directoryIndex{}
	}
	if cached, found := directoryIndexes.Load(directory); found && cached.(*directoryIndex).modified.Equal(info.ModTime()) {
		return cached.(*directoryIndex)
	}
	index := &directoryIndex{modified: info.ModTime()}
	entries, _ := os.ReadDir(directory)
	for _, entry := range entries {
		switch name := entry.Name(); {
		case isProjectDirectoryName(name):
			index.projectDirectories = append(index.projectDirectories, filepath.Join(directory, name))
		case strings.HasSuffix(name, sessionExtension) && entry.Type().IsRegular():
			index.sessions = append(index.sessions, indexedSession{name, getCreationTime(directory, name)})
		}
	}
	slices.SortStableFunc(index.sessions, func(a, b indexedSession) int { return a.createdAt.Compare(b.createdAt) })
	directoryIndexes.Store(directory, index)
	return index
}

// getCreationTime reads the file only if its name does not begin with a time, as in 2026-09-21T14-13-20-000Z_<id>.jsonl.
func getCreationTime(directory, name string) time.Time {
	const secondsLayout = "2006-01-02T15-04-05"
	if prefix, _, found := strings.Cut(name, "Z_"); found && len(prefix) > len(secondsLayout) {
		if createdAt, err := time.Parse(secondsLayout, prefix[:len(secondsLayout)]+"."+prefix[len(secondsLayout)+1:]); err == nil {
			return createdAt
		}
	}
	header, _ := readSessionHeader(filepath.Join(directory, name))
	return header.createdAt
}
