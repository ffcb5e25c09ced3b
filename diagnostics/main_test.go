package diagnostics_test

import (
	"os"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) {
	if dir := os.Getenv(writerDirVariable); dir != "" {
		writeRunsAsChild(dir)
	}
	goleak.VerifyTestMain(m)
}
