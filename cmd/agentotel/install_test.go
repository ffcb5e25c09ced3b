//go:build unix

package main_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentotel/agentotel/cmd/agentotel/internal/registry"
	"github.com/agentotel/agentotel/internal/testutil"
	"github.com/agentotel/agentotel/source"
)

func TestInstallAndUninstallEachAgent(t *testing.T) {
	testutil.AssertEqual(t, "agents", registry.ListNames[source.HookSource](), registry.ListNames[source.Source]())
	for _, name := range registry.ListNames[source.HookSource]() {
		u := newHealthyFixture(t)
		firstLine, _, _ := strings.Cut(u.runSuccessfully(nil, "install", name), "\n")
		path := strings.TrimPrefix(firstLine, "Installed ")
		testutil.AssertContains(t, path, u.home)
		installed, err := os.ReadFile(path)
		testutil.RequireNoError(t, err)
		testutil.AssertContains(t, string(installed), binary)

		testutil.AssertContains(t, u.runSuccessfully(nil, "uninstall", name), "Removed", path)
		remaining, _ := os.ReadFile(path)
		testutil.AssertNotContains(t, string(remaining), binary)
		testutil.AssertContains(t, u.runSuccessfully(nil, "uninstall", name), "Nothing is installed")
	}
}

func TestInstallUsesAgentDirectory(t *testing.T) {
	for _, name := range registry.ListNames[source.RelocatableSource]() {
		u := newHealthyFixture(t)
		testutil.AssertContains(t, u.runSuccessfully(nil, "install", name, "--agent-dir", "work"), "Installed "+filepath.Join(u.home, "work"))
	}
}

func TestInstallRejectsUnknownAgent(t *testing.T) {
	for _, args := range [][]string{{"install"}, {"install", "other"}, {"uninstall", "pi", "codex"}} {
		result := newHealthyFixture(t).run(nil, args...)
		testutil.AssertEqual(t, "status", result.status, 2)
		testutil.AssertContains(t, result.stderr, "claude-code")
	}
}

func TestVariableThatEnablesNativeExportIsReportedAndNeverPassedOn(t *testing.T) {
	const warning = "warn  opencode: OTEL_EXPORTER_OTLP_ENDPOINT is set"
	u := newHealthyFixture(t)
	testutil.AssertNotContains(t, u.runSuccessfully(nil, "doctor"), warning) // opencode is not on PATH
	testutil.AssertNotContains(t, u.runSuccessfully(nil, "install", "codex"), "OTEL_")
	u.writeScript("opencode", `echo "[$OTEL_EXPORTER_OTLP_ENDPOINT$OPENCODE_CONFIG_CONTENT]"`)
	testutil.AssertContains(t, u.runSuccessfully(nil, "doctor"), warning)
	testutil.AssertContains(t, u.runSuccessfully(nil, "install", "opencode"), warning)

	withOwnVariable := u.withVariables("OTEL_EXPORTER_OTLP_ENDPOINT=", "AGENTOTEL_ENDPOINT="+u.backend.Addr)
	testutil.AssertNotContains(t, withOwnVariable.runSuccessfully(nil, "install", "opencode")+withOwnVariable.runSuccessfully(nil, "doctor"), warning)
	for _, fixture := range []*cliFixture{u, withOwnVariable} {
		for _, commandLine := range [][]string{{"opencode"}, {"sh", "-c", "opencode"}} {
			arguments := append([]string{"run", "--endpoint", u.backend.Addr, "--"}, commandLine...)
			testutil.AssertEqual(t, "variables of opencode", fixture.runSuccessfully(nil, arguments...), "[]\n")
		}
	}
}
