package geminicli

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/agentotel/agentotel/internal/jsonl"
	"github.com/agentotel/agentotel/internal/jsonscan"
	"github.com/agentotel/agentotel/internal/sessionfile"
	"github.com/agentotel/agentotel/source"
)

const (
	// sessionSuffixLength is how much of a session's id is in its file's name.
	sessionSuffixLength = 8
	// inspectedBytes covers the members that identify a file, which come first.
	inspectedBytes = 2 << 10
)

type fileFormat uint8

const (
	formatUnknown fileFormat = iota
	formatTranscript
	formatDocument
	formatStream
)

// fileHeader is what the first bytes of a file show.
type fileHeader struct {
	format    fileFormat
	sessionID string
	start     time.Time
	// isSubagent is false for a document, which has its kind at the end.
	isSubagent bool
}

func parseFileHeader(path string, header []byte) fileHeader {
	header = bytes.TrimSpace(header[:min(len(header), inspectedBytes)])
	if !bytes.HasPrefix(header, []byte("{")) {
		return fileHeader{}
	}
	scanner := jsonscan.New(string(header))
	r := scanRecord(&scanner)
	hasHeader := r.sessionID != "" && r.hasProjectHash
	parsed := fileHeader{sessionID: r.sessionID, start: r.startTime, isSubagent: r.sessionKind == "subagent"}
	// A tool that sorts the members of a document moves its header after the messages, so the name also counts.
	switch firstLine, _, _ := bytes.Cut(header, []byte("\n")); {
	case r.hasMessages && (hasHeader || strings.HasPrefix(filepath.Base(path), "session-") && strings.HasSuffix(path, ".json")):
		parsed.format = formatDocument
	case hasHeader:
		parsed.format = formatTranscript
	case (r.messageType == "init" || r.messageType == "result") && (Source{}).IsStreamLine(firstLine):
		parsed.format = formatStream
	}
	return parsed
}

func inspectFile(path string) (fileHeader, error) {
	// UTF-16 takes twice the bytes.
	return jsonl.ParseHeader(path, 2*inspectedBytes, func(header []byte) fileHeader { return parseFileHeader(path, header) })
}

// ListSessionDirectories implements [source.SessionSource]. The second directory is that of the macOS sandbox.
func (Source) ListSessionDirectories(environment source.Environment) []string {
	if resolveHomePath(environment) == "" {
		return nil
	}
	return []string{resolveHomePath(environment, ".gemini", "tmp"), resolveHomePath(environment, ".cache", ".gemini", "tmp")}
}

// ClassifyFile implements [source.SessionSource].
func (Source) ClassifyFile(path string, header []byte) source.FileKind {
	switch parsed := parseFileHeader(path, header); {
	case parsed.format == formatUnknown:
		return source.FileUnknown
	case parsed.isSubagent:
		return source.FileAuxiliary
	}
	return source.FileSession
}

// StatSession implements [source.SessionSource]. It reads the header for the name of the sub-agents' directory.
func (Source) StatSession(path string) (string, error) {
	header, err := inspectFile(path)
	if err != nil {
		return "", err
	}
	return sessionfile.GetVersion(path, listSubagentFiles(path, header.sessionID)...)
}

// FindSession implements [source.FollowedSource].
func (s Source) FindSession(environment source.Environment, sessionID string) (string, error) {
	var newestPath string
	var newestTime time.Time
	for _, directory := range s.ListSessionDirectories(environment) {
		projects, _ := os.ReadDir(directory) // the directory need not exist
		for _, project := range projects {
			chats := filepath.Join(directory, project.Name(), "chats")
			// A resume leaves an older file with the same id: the document that it converted, or an empty session.
			for _, path := range listFiles(chats, func(name string) bool { return hasSessionSuffix(name, sessionID) }) {
				header, _ := inspectFile(path) // an unreadable file matches no id
				info, err := os.Stat(path)
				if err == nil && header.sessionID == sessionID && !header.isSubagent && !info.ModTime().Before(newestTime) {
					newestPath, newestTime = path, info.ModTime()
				}
			}
		}
	}
	if newestPath == "" {
		return "", fmt.Errorf("find Gemini CLI session %q: %w", sessionID, fs.ErrNotExist)
	}
	return newestPath, nil
}

func hasSessionSuffix(name, sessionID string) bool {
	return strings.HasSuffix(strings.TrimSuffix(name, filepath.Ext(name)), "-"+sessionID[:min(len(sessionID), sessionSuffixLength)])
}

// readWorkingDirectory returns the project of the session at path, or "" where older versions stored only its hash.
func readWorkingDirectory(path string) string {
	root, _ := jsonl.ParseHeader(filepath.Join(filepath.Dir(path), "..", ".project_root"), inspectedBytes, func(text []byte) string {
		return string(bytes.TrimSpace(text))
	})
	return root
}
