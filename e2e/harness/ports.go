package harness

import (
	"math/rand/v2"
	"net"
	"strconv"
	"testing"
)

// FreeAddr returns a TCP address on 127.0.0.1 where nothing listens. No other
// caller, in any process, gets it before the test ends, so a server can be
// stopped and started on it again.
func FreeAddr(t testing.TB) string {
	t.Helper()
	for range 100 {
		// Below Linux's ephemeral range, where any outgoing connection could take the port.
		addr := net.JoinHostPort("127.0.0.1", strconv.Itoa(20000+rand.IntN(12000)))
		// The UDP port of the same number is the reservation.
		reservation, err := net.ListenPacket("udp", addr)
		if err != nil {
			continue
		}
		t.Cleanup(func() { _ = reservation.Close() })
		if l, err := net.Listen("tcp", addr); err == nil && l.Close() == nil {
			return addr
		}
	}
	t.Fatal("no free port on 127.0.0.1")
	return ""
}
