// Package relay passes an agent's output, signals and exit status through
// unchanged, and gives a copy of the output to a [Tap].
package relay

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"
)

// The exit statuses that a shell would give.
const (
	statusWriteError = 1
	statusCannotRun  = 126
	statusNotFound   = 127
	statusSignalBase = 128
)

// Run runs command on this process's standard streams and returns its exit status, which is 128+n after signal n.
// If tap is nil, the command inherits stdout. Signals stay caught after Run returns, so that a flush can follow.
func Run(command *exec.Cmd, tap *Tap) (status int, err error) {
	signals := catchSignals(forwardedSignals)
	defer closeStdout()
	output, err := startWithOutput(command, tap != nil)
	if err != nil {
		return GetStartErrorStatus(err), err
	}
	var copier *streamCopier
	if output != nil {
		copier = startCopier(os.Stdout, output, tap)
		defer unmarkOutput(os.Stdout)
	}
	exited := make(chan struct{})
	go func() {
		_ = command.Wait() // the result is in command.ProcessState
		close(exited)
	}()
	for running := true; running; {
		select {
		case <-exited:
			running = false
		case received := <-signals:
			forwardSignal(received, command.Process, output)
		}
	}
	copyStatus := 0
	if copier != nil {
		copyStatus, err = getCopyStatus(copier.drain(catchSignals(terminationSignals)))
	}
	if waitStatus, ok := command.ProcessState.Sys().(syscall.WaitStatus); ok && waitStatus.Signaled() {
		return statusSignalBase + int(waitStatus.Signal()), err
	} else if !command.ProcessState.Success() {
		return command.ProcessState.ExitCode(), err
	}
	// The agent's write succeeded only because it went to the relay.
	return copyStatus, err
}

// GetStartErrorStatus returns the exit status for a command that failed to start with err.
func GetStartErrorStatus(err error) int {
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return statusNotFound
	}
	return statusCannotRun
}

// startWithOutput starts command. With intercept it returns the read end of the command's stdout,
// unless the system has no pipe left: the command then inherits stdout.
func startWithOutput(command *exec.Cmd, intercept bool) (output *os.File, err error) {
	command.Stdin, command.Stdout, command.Stderr = os.Stdin, os.Stdout, os.Stderr
	if intercept {
		if readEnd, agentEnd, err := openOutputChannel(); err == nil {
			defer func() { _ = agentEnd.Close() }()
			output, command.Stdout = readEnd, agentEnd
			if IsStderrMerged() { // one pipe keeps the order of the two streams
				command.Stderr = agentEnd
			}
		}
	}
	return output, startCommand(command)
}

// IsStderrMerged reports whether stderr is the same pipe or regular file as stdout, as after 2>&1.
func IsStderrMerged() bool {
	stdout, stdoutErr := os.Stdout.Stat()
	stderr, stderrErr := os.Stderr.Stat()
	return stdoutErr == nil && stderrErr == nil && stdout.Mode()&fs.ModeCharDevice == 0 && os.SameFile(stdout, stderr)
}

// Pipe copies stdin to stdout and tap, and returns the status to exit with.
func Pipe(tap *Tap) (status int, err error) {
	signals := catchSignals(terminationSignals)
	defer closeStdout()
	copier := startCopier(os.Stdout, os.Stdin, tap)
	defer unmarkOutput(os.Stdout)
	select {
	case <-copier.done:
		return getCopyStatus(copier.err)
	case received := <-signals:
		// The agent often gets the same signal, and writes its last events.
		select {
		case <-copier.done:
		case <-time.After(outputDrainTimeout):
		}
		return statusSignalBase + int(received.(syscall.Signal)), nil
	}
}

// getCopyStatus returns the exit status and message that cat would give for copyErr.
func getCopyStatus(copyErr error) (status int, err error) {
	switch {
	case errors.Is(copyErr, syscall.EPIPE):
		return statusSignalBase + int(syscall.SIGPIPE), nil
	case copyErr != nil:
		return statusWriteError, copyErr
	}
	return 0, nil
}

// catchSignals skips a signal that was ignored at start, as under nohup, so that a child inherits that disposition.
func catchSignals(candidates []os.Signal) <-chan os.Signal {
	signals := make(chan os.Signal, 16)
	for _, candidate := range candidates {
		if !signal.Ignored(candidate) {
			signal.Notify(signals, candidate)
		}
	}
	// A write to a closed stdout then fails with EPIPE, instead of ending the process before the flush.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	return signals
}
