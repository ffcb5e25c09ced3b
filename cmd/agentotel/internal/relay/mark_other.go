//go:build !linux

package relay

import "os"

// Only on Linux do the two ends of a pipe share a mode that can hold a mark.

func isMarked(*os.File) bool { return false }

func markOutput(*os.File) {}

func unmarkOutput(*os.File) {}
