package claudecode

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/agentotel/agentotel/internal/jsonscan"
	"github.com/agentotel/agentotel/internal/sessionfile"
	"github.com/agentotel/agentotel/source"
)

// ListSessionDirectories implements [source.SessionSource]. Some 1.0 versions used ~/.config/claude.
func (Source) ListSessionDirectories(environment source.Environment) []string {
	directory := getConfigPath(environment, "projects")
	switch {
	case directory == "":
		return nil
	case environment.Getenv(directoryVariable) != "":
		return []string{directory}
	}
	return []string{directory, filepath.Join(environment.HomeDirectory, ".config", "claude", "projects")}
}

// FindSession implements [source.FollowedSource].
func (s Source) FindSession(environment source.Environment, sessionID string) (string, error) {
	for _, directory := range s.ListSessionDirectories(environment) {
		projects, _ := os.ReadDir(directory) // it need not exist
		for _, project := range projects {
			if path := filepath.Join(directory, project.Name(), sessionID+".jsonl"); isSafeID(sessionID) && isFile(path) {
				return path, nil
			}
		}
	}
	return "", fmt.Errorf("find Claude Code session %q: %w", sessionID, fs.ErrNotExist)
}

// StatSession implements [source.SessionSource].
func (Source) StatSession(path string) (string, error) {
	return sessionfile.GetVersion(path, listSubagentFiles(path)...)
}

// ClassifyFile implements [source.SessionSource].
func (Source) ClassifyFile(path string, header []byte) source.FileKind {
	name := filepath.Base(path)
	if strings.HasPrefix(name, "agent-") && strings.HasSuffix(name, ".meta.json") {
		return source.FileAuxiliary
	}
	switch {
	case !hasKnownLine(header):
		return source.FileUnknown
	case isSubagentFileName(name) && isReadWithParent(path, header):
		return source.FileAuxiliary
	}
	return source.FileSession
}

// isReadWithParent reports whether the transcript that includes the sub-agent's file at path exists.
func isReadWithParent(path string, header []byte) bool {
	if before, _, found := strings.CutLast(filepath.ToSlash(path), "/subagents/"); found {
		return isFile(filepath.FromSlash(before) + ".jsonl")
	}
	var first line
	first.parse(string(header)) // a truncated line still gives its first members
	return !isWarmup(&first) && isSafeID(first.sessionID) && isFile(filepath.Join(filepath.Dir(path), first.sessionID+".jsonl"))
}

// isWarmup detects the prompt with which version 2.0 fills the prompt cache of each kind of sub-agent.
func isWarmup(l *line) bool {
	return l.isSidechain && len(l.message.blocks) == 1 && l.message.blocks[0].raw == `"Warmup"`
}

// hasKnownLine looks for a line that only Claude Code writes. The last line of header may be truncated.
func hasKnownLine(header []byte) bool {
	for text := range bytes.Lines(header) {
		if text := string(text); isTranscriptLine(text) || isStreamLine(text) {
			return true
		}
	}
	return false
}

func isTranscriptLine(text string) bool {
	var kind string
	var hasParent, hasSidechain, hasSession bool
	scanner := jsonscan.New(text)
	for name := range scanner.IterateMembers {
		switch name {
		case "type":
			kind = scanner.ReadString()
		case "parentUuid":
			hasParent = true
		case "isSidechain":
			hasSidechain = true
		case "sessionId", "leafUuid", "isSnapshotUpdate", "snapshot":
			hasSession = true
		}
	}
	return hasParent && hasSidechain || hasSession && (ignoredTypes[kind] || kind == "cost-state")
}

// getProjectDirectory undoes a cd of the shell tool, which changes the working directory of later lines. A
// transcript's directory is named after the original one, with a hyphen for each character but letters and digits.
func getProjectDirectory(path, workingDirectory string) string {
	name := filepath.Base(filepath.Dir(path))
	if len(name) >= len(workingDirectory) || !strings.ContainsRune(`/\`, rune(workingDirectory[len(name)])) {
		return workingDirectory
	}
	for i := range len(name) {
		if name[i] != '-' && name[i] != workingDirectory[i] {
			return workingDirectory
		}
	}
	return workingDirectory[:len(name)]
}

// isSafeID reports whether id, which comes from a file or a stream, can be one element of a path.
func isSafeID(id string) bool { return filepath.IsLocal(id) && !strings.ContainsAny(id, `/\`) }

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}
