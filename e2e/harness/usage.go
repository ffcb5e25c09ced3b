package harness

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"
)

// Usage returns the running process's CPU time, user and system, and its resident bytes.
func (p *Process) Usage(t testing.TB) (cpu time.Duration, resident int) {
	t.Helper()
	stat := ReadFile(t, fmt.Sprintf("/proc/%d/stat", p.PID()))
	fields := strings.Fields(stat[strings.LastIndex(stat, ")")+1:]) // the name before it may hold spaces
	field := func(number int) int {                                 // as proc(5) counts them
		value, err := strconv.Atoi(fields[number-3])
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
	const tick = 10 * time.Millisecond // Linux reports in these, whatever its own clock rate
	return time.Duration(field(14)+field(15)) * tick, field(24) * os.Getpagesize()
}
