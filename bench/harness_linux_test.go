package bench

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/agentotel/agentotel/adapter"
)

// roleVariable makes this binary act as a helper process.
const roleVariable = "BENCH_ROLE"

var scratch string

func TestMain(m *testing.M) {
	switch role := os.Getenv(roleVariable); role {
	case "sink", "hanging sink":
		serveSink(role != "sink")
		return
	}
	scratch, _ = os.MkdirTemp("", "agentotel-bench")
	status := m.Run()
	_ = os.RemoveAll(scratch)
	os.Exit(status)
}

// serveSink accepts any gRPC request, or never answers one, until stdin ends.
func serveSink(hang bool) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	server := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		if err := stream.RecvMsg(&emptypb.Empty{}); err != nil {
			return err
		}
		if hang {
			<-stream.Context().Done()
		}
		return stream.SendMsg(&emptypb.Empty{})
	}))
	go func() { _ = server.Serve(listener) }()
	fmt.Println(listener.Addr())
	_, _ = io.Copy(io.Discard, os.Stdin)
}

// startSink starts a backend in another process and returns its address.
func startSink(b *testing.B, role string) string {
	b.Helper()
	sink := exec.Command(os.Args[0])
	sink.Env = append(os.Environ(), roleVariable+"="+role)
	stdin, _ := sink.StdinPipe()
	stdout, _ := sink.StdoutPipe()
	check(b, sink.Start())
	b.Cleanup(func() {
		_ = stdin.Close()
		_ = sink.Wait()
	})
	addr, err := bufio.NewReader(stdout).ReadString('\n')
	check(b, err)
	return strings.TrimSpace(addr)
}

// closedPort returns an address of this machine at which nothing listens.
func closedPort(b *testing.B) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(b, err)
	check(b, listener.Close())
	return listener.Addr().String()
}

func newAdapter(b *testing.B, endpoint string) *adapter.Adapter {
	b.Helper()
	a, err := adapter.New(adapter.Config{Endpoint: endpoint, Getenv: func(string) string { return "" }})
	check(b, err)
	b.Cleanup(func() { a.Shutdown(context.Background()) })
	return a
}

var binary = sync.OnceValues(func() (string, error) {
	path := filepath.Join(scratch, "agentotel")
	build := exec.Command("go", "build", "-tags", "grpcnotrace", "-o", path, "../cmd/agentotel")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w: %s", err, output)
	}
	return path, nil
})

// agentotel returns the built command, with state in dir and none of the user's configuration.
func agentotel(b *testing.B, dir, endpoint string, args ...string) *exec.Cmd {
	b.Helper()
	path, err := binary()
	check(b, err)
	command := exec.Command(path, args...)
	command.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "OTEL_EXPORTER_OTLP_ENDPOINT=" + endpoint}
	return command
}

func check(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

// cpu reads the CPU time of the thread (which must be locked) or of the process.
func cpu(clock int32) time.Duration {
	var t unix.Timespec
	_ = unix.ClockGettime(clock, &t) // fails only for a clock that does not exist
	return time.Duration(t.Nano())
}

const threadClock, processClock = unix.CLOCK_THREAD_CPUTIME_ID, unix.CLOCK_PROCESS_CPUTIME_ID

// compare takes each measurement in turn, rounds times over so that noise hits all alike, and returns the medians.
func compare(rounds int, measurements ...func() float64) []float64 {
	samples := make([][]float64, len(measurements))
	for range rounds {
		for i, measure := range measurements {
			samples[i] = append(samples[i], measure())
		}
	}
	medians := make([]float64, len(samples))
	for i := range samples {
		medians[i] = percentile(samples[i], 0.5)
	}
	return medians
}

func percentile(samples []float64, share float64) float64 {
	slices.Sort(samples)
	return samples[int(share*float64(len(samples)-1))]
}

// wallMs runs command and returns how long it took.
func wallMs(b *testing.B, command *exec.Cmd) float64 {
	b.Helper()
	var stderr strings.Builder
	command.Stderr = &stderr
	start := time.Now()
	if err := command.Run(); err != nil {
		b.Fatalf("%s: %v: %s", command, err, &stderr)
	}
	return float64(time.Since(start)) / 1e6
}

// report replaces the usual ns/op, which means nothing for a whole comparison.
func report(b *testing.B, figures map[string]float64) {
	b.ReportMetric(0, "ns/op")
	for unit, value := range figures {
		b.ReportMetric(value, unit)
	}
}
