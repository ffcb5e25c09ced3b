package importer

import (
	"errors"
	"strings"

	"github.com/agentotel/agentotel/internal/jsonl"
	"github.com/agentotel/agentotel/source"
)

// fileClass is what a file is to the sources. agent is nil unless kind is [source.FileSession].
type fileClass struct {
	kind  source.FileKind
	agent source.SessionSource
}

// classifyFile returns an error for an unknown file only if the user named it.
func (r *reader) classifyFile(f *file) (fileClass, error) {
	class, err := jsonl.ParseHeader(f.path, source.HeaderBytes, func(header []byte) fileClass {
		// A source takes longest to reject another's file.
		if likeliest := f.roots[0].defaultOf; likeliest != nil {
			if class := classifyHeader(f.path, header, likeliest); class.kind != source.FileUnknown {
				return class
			}
		}
		return classifyHeader(f.path, header, r.sources...)
	})
	if err != nil {
		return fileClass{}, err
	} else if class.kind != source.FileUnknown || !f.isNamed {
		return class, nil
	}
	var names []string
	for _, agent := range r.sources {
		names = append(names, agent.Describe().Name)
	}
	return class, errors.New("not a session file or a saved stream of " + strings.Join(names, ", "))
}

func classifyHeader(path string, header []byte, agents ...source.SessionSource) (class fileClass) {
	for _, agent := range agents {
		switch kind := agent.ClassifyFile(path, header); kind {
		case source.FileSession:
			return fileClass{kind, agent}
		case source.FileAuxiliary:
			class.kind = kind
		}
	}
	return class
}
