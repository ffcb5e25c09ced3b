package relay

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/agentotel/agentotel/internal/propertytest"
	"github.com/agentotel/agentotel/internal/testutil"
)

// expandVariables models cmd.exe on a command line: %NAME% and %NAME:~,% are
// replaced if NAME is defined, and otherwise scanning resumes after the first %.
func expandVariables(line string) (expanded string) {
	for {
		before, after, found := strings.Cut(line, "%")
		if !found {
			return expanded + line
		}
		name, rest, isClosed := strings.Cut(after, "%")
		value, isDefined := map[string]string{"PATH": `C:\EXPANDED`, "cd": `C:\EXPANDED`, "cd:~,": ""}[name]
		if isClosed && isDefined {
			expanded, line = expanded+before+value, rest
		} else {
			expanded, line = expanded+before+"%", after
		}
	}
}

// hasUnquotedOperator models cmd.exe's tokenizer, in which every quote toggles quoting.
func hasUnquotedOperator(line string) bool {
	for index, part := range strings.Split(line, `"`) {
		if index%2 == 0 && strings.ContainsAny(part, "&|<>^()") {
			return true
		}
	}
	return false
}

// splitArguments models the C runtime's parser, which Node uses.
func splitArguments(line string) (arguments []string) {
	var argument []byte
	isQuoted := false
	for i := 0; i < len(line); i++ {
		backslashCount := len(line[i:]) - len(strings.TrimLeft(line[i:], `\`))
		switch {
		case backslashCount > 0 && strings.HasPrefix(line[i+backslashCount:], `"`):
			argument = append(argument, strings.Repeat(`\`, backslashCount/2)+strings.Repeat(`"`, backslashCount%2)...)
			i += backslashCount - 1 + backslashCount%2
		case isQuoted && strings.HasPrefix(line[i:], `""`):
			argument, i = append(argument, '"'), i+1
		case line[i] == '"':
			isQuoted = !isQuoted
		case line[i] == ' ' && !isQuoted:
			arguments, argument = append(arguments, string(argument)), nil
		default:
			argument = append(argument, line[i])
		}
	}
	return append(arguments, string(argument))
}

func TestBatchArgumentsStayText(t *testing.T) {
	const path = `C:\Program Files\a & b\agent.cmd`
	piece := rapid.SampledFrom([]string{"a", " ", "&", "|", "<", ">", "^", "(", "!", `"`, `\`, "%", "PATH", "%PATH%", "%cd:~,%", "é", "\t"})
	argument := rapid.Map(rapid.SliceOf(piece), func(pieces []string) string { return strings.Join(pieces, "") })
	propertytest.Check(t, func(t *rapid.T) {
		arguments := rapid.SliceOf(argument).Draw(t, "arguments")
		commandLine, err := formatBatchCommandLine(path, arguments)
		if err != nil {
			t.Fatal(err)
		}
		_, quoted, _ := strings.Cut(commandLine, " /s /c ")
		line := expandVariables(quoted[1 : len(quoted)-1]) // /s removes the outer quotes
		if actual := splitArguments(line); hasUnquotedOperator(line) || !slices.Equal(actual, append([]string{path}, arguments...)) {
			t.Fatalf("%s is read as %q", commandLine, actual)
		}
	})
}

func TestBatchCommandLine(t *testing.T) {
	commandLine, err := formatBatchCommandLine(`C:\agent.cmd`, []string{"a & b", `50% "x\"`})
	testutil.RequireNoError(t, err)
	testutil.AssertEqual(t, "command line", commandLine, `cmd.exe /d /e:on /v:off /s /c ""C:\agent.cmd" "a & b" "50%%cd:~,% ""x\\""""`)
	_, err = formatBatchCommandLine(`C:\agent.cmd`, []string{"-p", "a\nb"})
	testutil.AssertContains(t, err.Error(), "argument 2 contains a line break")
	testutil.AssertEqual(t, "batch files", []bool{isBatchFile("a.CMD"), isBatchFile("a.bat"), isBatchFile("a.exe")}, []bool{true, true, false})
}

func TestNpmShimResolvesToScript(t *testing.T) {
	path := filepath.Join(t.TempDir(), "agent.cmd")
	for shim, expected := range map[string]string{
		"  SET \"_prog=node\"\r\n)\r\n\r\nendLocal & \"%_prog%\"  \"%dp0%\\node_modules\\@s\\a\\cli.js\" %*\r\n": "node_modules/@s/a/cli.js",
		"  SET \"_prog=node\"\r\n\"%_prog%\" --flag \"%dp0%\\cli.js\" %*\r\n":                                    "",
		"  SET \"_prog=sh\"\r\n\"%_prog%\"  \"%dp0%\\cli\" %*\r\n":                                               "",
	} {
		testutil.RequireNoError(t, os.WriteFile(path, []byte(shim), 0o600))
		script, _ := findNodeScript(path)
		testutil.AssertEqual(t, shim, strings.TrimPrefix(filepath.ToSlash(script), filepath.ToSlash(filepath.Dir(path))+"/"), expected)
	}
}
