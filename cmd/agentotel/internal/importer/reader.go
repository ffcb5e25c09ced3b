package importer

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"

	"github.com/agentotel/agentotel/cmd/agentotel/internal/replay"
	"github.com/agentotel/agentotel/cmd/agentotel/internal/store"
	"github.com/agentotel/agentotel/source"
)

// maxBatchItems bounds the requests, tool calls and runs of one chunk, and of one
// transaction, for which live processes wait. A single run can exceed it.
const maxBatchItems = 5000

// fileRead is the read of one file. The reader sets the fields below chunks before it closes that.
type fileRead struct {
	*file
	id       store.FileID
	previous store.FileState
	chunks   chan []*readRun

	state     store.FileState
	unchanged bool
	counts    source.Counts
	err       error
}

// readRun is one run of a file.
type readRun struct {
	agent *source.Description
	row   *store.Run
	// run has the events. It is nil unless reader.keepEvents is true.
	run *source.Run
	// isRepeated says that an earlier read of the file emitted the run too.
	isRepeated bool
}

// reader reads files in parallel.
type reader struct {
	sources     []source.SessionSource
	environment source.Environment
	replayer    *replay.Replayer
	// states are those of earlier reads. One whose Settings differs from settingsDigest is ignored.
	states         map[store.FileID]store.FileState
	settingsDigest string
	keepEvents     bool
}

// readFiles calls consume with the read of each file, in order, until it returns an error.
func (r *reader) readFiles(ctx context.Context, files []*file, consume func(*fileRead) error) error {
	ctx, cancel := context.WithCancel(ctx)
	var workers sync.WaitGroup
	defer workers.Wait()
	defer cancel()

	// The readers go on during a transaction, by up to this many files. Events take far more memory than rows.
	readAhead := 128
	if r.keepEvents {
		readAhead = 8
	}
	pending := make(chan *fileRead, readAhead)
	defer close(pending)
	for range min(runtime.GOMAXPROCS(0), 8) {
		workers.Go(func() {
			summarizers := map[string]*replay.Summarizer{}
			for read := range pending {
				read.err = r.readFile(ctx, read, summarizers)
				close(read.chunks)
				// On busy processors the consumer would otherwise run only when no file is pending, and the workers would wait for its transaction.
				runtime.Gosched()
			}
		})
	}
	var started []*fileRead
	for len(files)+len(started) > 0 && ctx.Err() == nil {
		for ; len(files) > 0 && len(started) < readAhead; files = files[1:] {
			read := &fileRead{file: files[0], id: store.NewFileID(files[0].path), chunks: make(chan []*readRun, 1)}
			started = append(started, read)
			pending <- read
		}
		if err := consume(started[0]); err != nil {
			return err
		}
		started[0], started = nil, started[1:]
	}
	return ctx.Err()
}

// readFile adds to summarizers, which has one for each agent whose files its caller has read.
func (r *reader) readFile(ctx context.Context, read *fileRead, summarizers map[string]*replay.Summarizer) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if state := r.states[read.id]; state.Settings == r.settingsDigest && (state.Source != "" || !read.isNamed) {
		read.previous = state
		version, err := getVersion(r.findSource(state.Source), read.path)
		if read.unchanged = err == nil && version == state.Version; read.unchanged {
			read.state = state
			return nil
		}
	}
	read.state = store.FileState{Settings: r.settingsDigest}
	class, err := r.classifyFile(read.file)
	if class.agent == nil && err == nil {
		// An unknown file may be a session's first bytes, so it is classified again after its version is taken.
		if read.state.Version, err = getVersion(nil, read.path); err == nil && class.kind == source.FileUnknown {
			class, err = r.classifyFile(read.file)
		}
	}
	agent := class.agent
	if agent == nil {
		return err
	}
	// The version is taken before the content, so that the next read sees any change in between.
	read.state.Source = agent.Describe().Name
	if read.state.Version, err = getVersion(agent, read.path); err != nil {
		return err
	}
	if read.previous.Source != read.state.Source {
		read.previous = store.FileState{}
	}
	if summarizers[read.state.Source] == nil {
		summarizers[read.state.Source] = r.replayer.NewSummarizer(context.Background(), new(agent.Describe()))
	}
	return r.readSession(ctx, agent, read, summarizers[read.state.Source])
}

func (r *reader) findSource(name string) source.SessionSource {
	for _, agent := range r.sources {
		if agent.Describe().Name == name {
			return agent
		}
	}
	return nil
}

// getVersion takes a nil agent for a file that holds no session.
func getVersion(agent source.SessionSource, path string) (string, error) {
	if agent != nil {
		return agent.StatSession(path)
	}
	info, err := os.Stat(path)
	if err != nil {
		return "", err
	}
	return fmt.Sprint(info.Size(), info.ModTime().UnixNano()), nil
}

func (r *reader) readSession(ctx context.Context, agent source.SessionSource, read *fileRead, summarizer *replay.Summarizer) error {
	var chunk []*readRun
	itemCount := 0
	sendChunk := func() error {
		select {
		case read.chunks <- chunk:
			chunk, itemCount = nil, 0
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	description := agent.Describe()
	read.state.LastStart = read.previous.LastStart
	request := source.ReadRequest{Path: read.path, Environment: r.environment, Cursor: read.previous.Cursor, BorrowEvents: !r.keepEvents}
	result, err := agent.ReadSession(ctx, request, func(run *source.Run) error {
		row := summarizer.Summarize(run)
		if row == nil {
			return nil
		}
		item := &readRun{agent: &description, row: row, isRepeated: !row.Start.After(read.previous.LastStart)}
		if r.keepEvents {
			item.run = run
		}
		if row.Start.After(read.state.LastStart) {
			read.state.LastStart = row.Start
		}
		if chunk, itemCount = append(chunk, item), itemCount+row.CountItems(); itemCount < maxBatchItems {
			return nil
		}
		return sendChunk()
	})
	read.state.Cursor, read.counts = result.Cursor, result.Counts
	if len(chunk) > 0 {
		err = errors.Join(err, sendChunk())
	}
	return err
}
