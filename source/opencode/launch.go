package opencode

import (
	"cmp"
	"encoding/json"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentotel/agentotel/source"
)

const (
	// nativeExportVariable makes opencode export its internal spans and logs, even with OTEL_SDK_DISABLED.
	nativeExportVariable = "OTEL_EXPORTER_OTLP_ENDPOINT"
	// inlineConfigVariable holds a configuration that opencode merges over its files.
	inlineConfigVariable = "OPENCODE_CONFIG_CONTENT"
)

// managementCommands run no agent. Any other first argument is a command that does, or a project's directory.
var managementCommands = []string{
	"agent", "attach", "auth", "completion", "db", "debug", "export", "import", "mcp", "models", "plugin", "providers",
	"session", "stats", "uninstall", "upgrade",
}

// WritesStream implements [source.LaunchSource].
func (Source) WritesStream(arguments []string) bool {
	arguments = source.CutAtSeparator(arguments)
	index := slices.Index(arguments, "--format")
	return slices.Contains(arguments, "run") &&
		(slices.Contains(arguments, "--format=json") || index >= 0 && index+1 < len(arguments) && arguments[index+1] == "json")
}

// PrepareLaunch implements [source.LaunchSource].
func (Source) PrepareLaunch(request source.LaunchRequest) (source.Launch, error) {
	launch := source.Launch{RemovedVariables: []string{nativeExportVariable}}
	arguments := source.CutAtSeparator(request.Arguments)
	if !request.AddHook || slices.Contains(arguments, "--pure") || len(arguments) > 0 && slices.Contains(managementCommands, arguments[0]) {
		return launch, nil
	}
	path := filepath.Join(request.Directory, pluginFileName)
	config, ok := appendPlugin(request.Environment.Getenv(inlineConfigVariable), formatFileURL(path, ""))
	if !ok {
		return launch, nil
	}
	if err := os.WriteFile(path, formatPlugin(request.Program), 0o600); err != nil {
		return launch, err
	}
	launch.Variables, launch.HookAdded = []string{inlineConfigVariable + "=" + config}, true
	return launch, nil
}

// appendPlugin adds pluginURL to the user's inline configuration. ok is false if that is not plain JSON.
func appendPlugin(config, pluginURL string) (_ string, ok bool) {
	var members map[string]json.RawMessage // raw, because the order of permission rules matters
	var plugins []any
	if json.Unmarshal([]byte(cmp.Or(config, "{}")), &members) != nil || members == nil {
		return "", false
	} else if existing, found := members["plugin"]; found && json.Unmarshal(existing, &plugins) != nil {
		return "", false
	}
	members["plugin"], _ = json.Marshal(append(plugins, pluginURL)) // values that were decoded also encode
	encoded, err := json.Marshal(members)
	return string(encoded), err == nil
}

// formatFileURL takes an absolute path of any system.
func formatFileURL(path, query string) string {
	return (&url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: query}).String()
}
