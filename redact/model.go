package redact

import (
	"net/url"
	"slices"
	"strings"
)

// maxModelElements allows a name such as openrouter/anthropic/claude. A longer one is a file path or a cloud resource name.
const maxModelElements = 3

// modelFileExtensions are those of the files that local model servers load.
var modelFileExtensions = []string{
	"gguf", "ggml", "safetensors", "bin", "onnx", "llamafile", "pt", "pth", "pte", "ckpt", "tflite", "litertlm", "mlmodel", "mlpackage", "nemo", "keras",
}

// localPrefixes begin a path, and no vendor's name. They are in lower case.
var localPrefixes = []string{"home/", "users/", "file:"}

// RedactModel is [Policy.RedactName] for a model. It first reduces a URL, a file path, an ARN or a cloud
// resource name to its last element, since the rest names a host, a user, an account or a credential.
// A name with a vendor, such as anthropic/claude, is kept whole.
func (p *Policy) RedactModel(name string) string {
	if !strings.ContainsAny(name, `/\:?`) {
		return p.RedactName(name)
	}
	if model := extractModel(strings.TrimSpace(name)); model != "" {
		return p.RedactName(model)
	}
	return Other
}

// extractModel returns "" if name locates a server or an account but no model.
func extractModel(name string) string {
	if _, rest, hasScheme := strings.Cut(name, "://"); hasScheme {
		return extractModelFromURL(rest)
	}
	if hasUserInfo(name) {
		return extractModelFromURL(name)
	}
	name, _, _ = strings.Cut(name, "?")
	if index := strings.Index(name, "arn:aws"); index >= 0 {
		// arn:partition:service:region:account:resource
		if fields := strings.SplitN(name[index:], ":", 6); len(fields) == 6 {
			return getLastElement(fields[5])
		}
		return ""
	}
	if isFilePath(name) || strings.Count(name, "/") >= maxModelElements {
		return getLastElement(name)
	}
	return name
}

// extractModelFromURL takes a URL without its scheme.
func extractModelFromURL(text string) string {
	parsed, err := url.Parse("//" + strings.ReplaceAll(text, `\`, "/"))
	if err != nil { // the end of a password cannot be found
		return ""
	}
	return getLastElement(parsed.Path)
}

// hasUserInfo reports whether name begins with user:password@. A tag followed by a digest has the same shape.
func hasUserInfo(name string) bool {
	userInfo, rest, found := strings.CutLast(name, "@")
	return found && strings.Contains(userInfo, ":") && !strings.HasPrefix(rest, "sha256:") && !isAbsolutePath(name)
}

// isFilePath reports whether name cannot be vendor/model. A path such as name/m can, and is not recognised.
func isFilePath(name string) bool {
	if isAbsolutePath(name) || strings.HasSuffix(name, "/") || strings.Contains(name, `\`) {
		return true
	}
	directory, file, hasDirectory := strings.CutLast(name, "/")
	if !hasDirectory {
		return false
	}
	for element := range strings.SplitSeq(directory, "/") {
		if !isVendorName(element) {
			return true
		}
	}
	lowerDirectory := strings.ToLower(directory)
	return slices.ContainsFunc(localPrefixes, func(prefix string) bool { return strings.HasPrefix(lowerDirectory, prefix) }) || hasModelFileExtension(file)
}

// hasModelFileExtension allows a tag, a revision or a part number after the extension.
func hasModelFileExtension(file string) bool {
	_, suffixes, _ := strings.Cut(file, ".")
	for suffix := range strings.SplitSeq(strings.ToLower(suffixes), ".") {
		if end := strings.IndexAny(suffix, ":@#"); end >= 0 {
			suffix = suffix[:end]
		}
		if slices.Contains(modelFileExtensions, suffix) {
			return true
		}
	}
	return false
}

// isVendorName accepts names such as meta-llama, hf.co, hf:Qwen and @cf. It rejects ., .cache, ~name, $HOME, C:name and an email address.
func isVendorName(element string) bool {
	element = strings.TrimPrefix(element, "@")
	return element != "" && isIDText(element) && byteClass[element[0]] == alphanumeric &&
		!strings.HasSuffix(element, ".") && !strings.HasSuffix(element, ":") && strings.IndexByte(element, ':') != 1
}

func getLastElement(name string) string {
	name = strings.TrimRight(name, `/\`)
	return name[strings.LastIndexAny(name, `/\`)+1:]
}
