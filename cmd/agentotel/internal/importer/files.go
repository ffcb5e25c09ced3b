package importer

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentotel/agentotel/source"
)

// root is a path to read: one that the user named, or an agent's default directory.
type root struct {
	path string
	// defaultOf is the source whose default directory path is, or nil.
	defaultOf source.SessionSource
	// hasSession is set once a session file has been found at or below path.
	hasSession bool
}

// file is a regular file at or below a root.
type file struct {
	// path is absolute, without symbolic links, and name is its last element.
	path, name string
	// roots are those that it was found under. isNamed says that one of them is the file itself, as the user named it.
	roots   []*root
	isNamed bool
}

// listRoots returns paths, or the default directories of sources if there are none.
func listRoots(paths []string, sources []source.SessionSource, environment source.Environment) (roots []*root) {
	for _, path := range paths {
		roots = append(roots, &root{path: path})
	}
	if len(paths) == 0 {
		for _, agent := range sources {
			for _, path := range agent.ListSessionDirectories(environment) {
				roots = append(roots, &root{path: path, defaultOf: agent})
			}
		}
	}
	return roots
}

// fileLister finds each file once, through any symbolic links.
type fileLister struct {
	files   map[string]*file
	onError func(path string, err error)
	// root is the one being listed, and visited has the directories seen below it.
	root    *root
	visited map[string]bool
}

// listFiles sorts by name: where names begin with a time, a session is then
// read before its forks, and a run keeps the session that it ran in.
func listFiles(roots []*root, onError func(path string, err error)) (files []*file) {
	lister := fileLister{files: map[string]*file{}, onError: onError}
	for _, root := range roots {
		lister.root, lister.visited = root, map[string]bool{}
		path, mode, err := resolvePath(root.path)
		switch {
		case root.defaultOf != nil && errors.Is(err, fs.ErrNotExist):
		case err == nil && (mode.IsDir() || mode.IsRegular()):
			lister.addPath(path, mode, root.defaultOf == nil)
		default:
			root.hasSession = true // it has its message
			onError(root.path, cmp.Or(err, errors.New("not a regular file or a directory")))
		}
	}
	for _, found := range lister.files {
		files = append(files, found)
	}
	slices.SortFunc(files, func(a, b *file) int {
		if order := strings.Compare(a.name, b.name); order != 0 {
			return order
		}
		return strings.Compare(a.path, b.path)
	})
	return files
}

func resolvePath(path string) (resolved string, mode fs.FileMode, err error) {
	info, err := os.Stat(path)
	if err != nil {
		return "", 0, err
	}
	if !info.IsDir() && !info.Mode().IsRegular() {
		return path, info.Mode(), nil
	}
	if resolved, err = filepath.Abs(path); err == nil {
		resolved, err = filepath.EvalSymlinks(resolved)
	}
	return resolved, info.Mode(), err
}

func (l *fileLister) addPath(path string, mode fs.FileMode, isNamed bool) {
	switch {
	case mode.IsRegular():
		if l.files[path] == nil {
			l.files[path] = &file{path: path, name: filepath.Base(path)}
		}
		found := l.files[path]
		found.roots, found.isNamed = append(found.roots, l.root), found.isNamed || isNamed
	case mode.IsDir() && !l.visited[path]:
		l.visited[path] = true
		l.addDirectory(path)
	case mode&fs.ModeSymlink != 0:
		// A dangling link holds no session.
		if target, targetMode, err := resolvePath(path); err == nil {
			l.addPath(target, targetMode, false)
		} else if errors.Is(err, fs.ErrPermission) {
			l.onError(path, err)
		}
	}
}

func (l *fileLister) addDirectory(directory string) {
	entries, err := os.ReadDir(directory)
	if err != nil {
		l.onError(directory, err)
	}
	prefix := strings.TrimSuffix(directory, string(filepath.Separator)) + string(filepath.Separator) // filepath.Join would clean it for each file
	for _, entry := range entries {
		l.addPath(prefix+entry.Name(), entry.Type(), false)
	}
}
