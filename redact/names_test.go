package redact_test

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/agentotel/agentotel/internal/testutil"
	"github.com/agentotel/agentotel/redact"
)

func TestRedactModelKeepsPlainNames(t *testing.T) {
	policy := redact.New(redact.Config{})
	for _, name := range []string{
		"", "gpt-4.1", "claude-sonnet-4@20250514", "llama3:8b", "llama3:8b@sha256:0a1b", "openrouter/anthropic/claude-opus-4.1:thinking",
		"@cf/meta/llama-3.1-8b-instruct", "hf.co/bartowski/Llama-3.2-1B-Instruct-GGUF:Q4_K_M", "us.anthropic.claude-sonnet-4-20250514-v1:0",
		"xai-org/grok-2-vision-1212", "hf_Qwen2.5-Coder-32B-Instruct", "meta-llama/Llama-3", "hf:Qwen/Qwen2.5-7B", "nvidia/mistral-nemo",
		"models/gemini-2.5-pro", "registry.local:5000/team/m:v1.2", "home/m",
	} {
		testutil.AssertEqual(t, name, policy.RedactModel(name), name)
	}
}

func TestRedactModelRemovesLocation(t *testing.T) {
	policy := redact.New(redact.Config{})
	for name, expected := range map[string]string{
		"https://user:password@host/m":           "m",
		"openai/https://host:8443/v1/m/?key=k#f": "m",
		"https://host/claude@2024":               "claude@2024",
		"https://user:password@host":             redact.Other,
		"https://user:pass/word@host":            redact.Other,
		"https://host/sk-" + randomText:          redact.Other,
		"user:password@host:8080/m":              "m",
		"m?key=password":                         "m",
		"file:///home/name/m.gguf":               "m.gguf",
		"file:/home/m":                           "m",
		`file://C:\Users\name\m.gguf`:            "m.gguf",
		"name/m.GGUF":                            "m.GGUF",
		"./name/m":                               "m",
		"../name/m":                              "m",
		"~name/m":                                "m",
		"name/m.gguf:Q4_K_M":                     "m.gguf:Q4_K_M",
		"name/m.gguf.part1of2":                   "m.gguf.part1of2",
		"name/m-1.5b.tflite@main":                "m-1.5b.tflite@main",
		"ollama/~name/m":                         "m",
		"ollama:./name/m":                        "m",
		"name/../m":                              "m",
		"name/.cache/m":                          "m",
		"name//m":                                "m",
		"home/name/m":                            "m",
		"Users/name/m":                           "m",
		"$HOME/name/m":                           "m",
		"%USERPROFILE%/name/m":                   "m",
		"C:name/m":                               "m",
		"file:name/m":                            "m",
		"First Last/m":                           "m",
		"name@example.com/m":                     "m",
		"name/m/":                                "m",
		`models\name\m`:                          "m",
		" /home/name/m":                          "m",
		"/":                                      redact.Other,

		"arn:aws:bedrock:us-east-1:123456789012:inference-profile/us.anthropic.claude-v1:0": "us.anthropic.claude-v1:0",
		"bedrock/arn:aws-us-gov:bedrock:us-gov-west-1:123456789012:provisioned-model/a1b2":  "a1b2",
		"arn:aws:bedrock:us-east-1:123456789012":                                            redact.Other,
		"projects/secret-project/locations/us/publishers/google/models/gemini-2.5-pro":      "gemini-2.5-pro",
	} {
		testutil.AssertEqual(t, name, policy.RedactModel(name), expected)
	}
}

func TestNameWithKeyPrefixIsNotSecret(t *testing.T) {
	policy := redact.New(redact.Config{})
	for _, name := range []string{
		"mcp__hf_server__model_search", "mcp__npm_registry__get_package_versions", "mcp__pypi-tools__searchPackagesByName",
		"mcp__sk-learn__fit_linear_regression_v2", "hf_whoami_internationalization", "mcp__github_pat_manager__list_tokens",
	} {
		testutil.AssertEqual(t, "tool name", policy.ResolveTool(name, true).Name, name)
		id := name + "__" + name + "_1767225600000_0"
		testutil.AssertEqual(t, "call id", policy.RedactID(id), id)
	}
}

func TestRandomKeyIsSecret(t *testing.T) {
	const upper, lower, digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZ", "abcdefghijklmnopqrstuvwxyz", "0123456789"
	policy, random := redact.New(redact.Config{}), rand.New(rand.NewPCG(1, 2))
	for _, format := range []struct {
		prefix, alphabet string
		length           int
	}{
		{"sk-proj-", upper + lower + digits + "_-", 48}, {"sk-", digits + "abcdef", 32}, {"hf_", upper + lower, 34},
		{"AKIA", upper + "234567", 16}, {"AIza", upper + lower + digits + "_-", 35}, {"ghp_", upper + lower + digits, 36},
		{"glpat-", upper + lower + digits + "_-", 20}, {"npm_", upper + lower + digits, 36},
	} {
		for range 2000 {
			key := []byte(format.prefix)
			for range format.length {
				key = append(key, format.alphabet[random.IntN(len(format.alphabet))])
			}
			if actual := policy.RedactName("tool_" + string(key)); actual != redact.Other {
				t.Fatalf("the key was exported as %q", actual)
			}
		}
	}
}

func TestCallIDDoesNotContainWithheldToolName(t *testing.T) {
	policy := redact.New(redact.Config{})
	for _, call := range []struct {
		id, name     string
		expectedKept bool
	}{
		{"read__read_1767225600000_0", "read", true},
		{"call_0", "invented", true},
		{"call_0", "", true},
		{"invented__invented_1767225600000_0", "invented", false},
		{"functions.x:0", "x", false},
		{"mail_ada_example_com__call_0", "Mail ada@example.com", false},
	} {
		actual := policy.RedactCallID(policy.RedactID(call.id), call.name, policy.ResolveTool(call.name, false))
		testutil.AssertEqual(t, call.id+" is kept", actual == call.id, call.expectedKept)
		testutil.AssertEqual(t, call.id+" is hashed", strings.HasPrefix(actual, "h_"), !call.expectedKept)
	}
}
