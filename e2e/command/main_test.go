// Package command_test runs the built command and the examples with real pi and
// the real servers, on the configuration in deploy/.
package command_test

import (
	"flag"
	"os"
	"testing"

	"github.com/agentotel/agentotel/e2e/harness"
)

func TestMain(m *testing.M) {
	// The tests mostly wait, so more of them can run at once than there are cores.
	_ = flag.Set("test.parallel", "5") // the flag exists; the command line still wins
	os.Exit(harness.Main(m))
}
