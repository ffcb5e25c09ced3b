package opencode

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/agentotel/agentotel/internal/atomicfile"
	"github.com/agentotel/agentotel/source"
)

const (
	pluginFileName = "agentotel.ts"
	// programDeclaration begins the one line of the plugin that differs between installations. It also marks the file as ours.
	programDeclaration = "\nconst agentotelProgram: string = "
	instructions       = "Restart opencode."
)

//go:embed plugin/agentotel.ts
var pluginTemplate string

// formatPlugin returns the plugin that runs program.
func formatPlugin(program string) []byte {
	quoted, _ := json.Marshal(program) // a string always encodes
	return []byte(strings.Replace(pluginTemplate, programDeclaration+`"agentotel"`, programDeclaration+string(quoted), 1))
}

// readPlugin returns the status and content of the installed plugin. It fails if another file has its name.
func readPlugin(environment source.Environment) (status source.HookStatus, content []byte, err error) {
	directory := resolveDirectory(environment, "XDG_CONFIG_HOME", ".config")
	if directory == "" {
		return status, nil, errors.New("cannot locate opencode's configuration: the home directory is not set")
	}
	status.Path = filepath.Join(directory, "plugins", pluginFileName)
	if content, err = os.ReadFile(status.Path); errors.Is(err, fs.ErrNotExist) {
		return status, nil, nil
	} else if err != nil {
		return status, nil, err
	}
	_, literal, found := bytes.Cut(content, []byte(programDeclaration))
	if !found {
		return status, nil, fmt.Errorf("%s was not written by agentotel, and was not changed", status.Path)
	}
	status.Installed, status.Program = true, gjson.ParseBytes(literal).Str
	return status, content, nil
}

// InstallHook implements [source.HookSource]. opencode loads every file in its plugins directory, so no setting changes.
func (Source) InstallHook(environment source.Environment, program string) (source.HookStatus, error) {
	status, _, err := readPlugin(environment)
	if err != nil {
		return status, err
	}
	if err := os.MkdirAll(filepath.Dir(status.Path), 0o700); err != nil {
		return status, err
	}
	if err := atomicfile.Write(status.Path, status.Path+"."+strconv.Itoa(os.Getpid()), 0o600, formatPlugin(program)); err != nil {
		return status, err
	}
	return source.HookStatus{Path: status.Path, Installed: true, Program: program, Instructions: instructions}, nil
}

// UninstallHook implements [source.HookSource].
func (Source) UninstallHook(environment source.Environment) (source.HookStatus, error) {
	status, _, err := readPlugin(environment)
	if err != nil || !status.Installed {
		return status, err
	}
	return status, os.Remove(status.Path)
}

// CheckHook implements [source.HookSource].
func (Source) CheckHook(environment source.Environment) (source.HookStatus, error) {
	status, content, err := readPlugin(environment)
	if status.Installed && !bytes.Equal(content, formatPlugin(status.Program)) {
		err = fmt.Errorf("%s is from another version of agentotel: run `agentotel install %s` again", status.Path, agentName)
	}
	return status, err
}

// ParseHook implements [source.FollowedSource]. The payload is the plugin's.
func (Source) ParseHook(_ source.Environment, payload []byte) (source.HookEvent, error) {
	var parsed struct {
		SessionID string `json:"session_id"`
		PID       int    `json:"pid"`
		IsServer  bool   `json:"server"`
	}
	if err := json.Unmarshal(payload, &parsed); err != nil {
		return source.HookEvent{}, fmt.Errorf("parse the plugin's payload: %w", err)
	} else if parsed.SessionID == "" {
		return source.HookEvent{}, errors.New("the plugin's payload has no session_id")
	}
	return source.HookEvent{SessionID: parsed.SessionID, AgentPID: max(parsed.PID, 0), SharedProcess: parsed.IsServer}, nil
}
