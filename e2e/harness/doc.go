// Package harness holds what every end-to-end test needs: installed tools, free
// ports, child processes, waiting, and the agentotel command built from this
// checkout. Package stack starts the servers and package pidriver runs pi.
//
//	func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }
//
//	func TestRun(t *testing.T) {
//		s := stack.Start(t)
//		pi := pidriver.New(t, pidriver.Config{Steps: []pidriver.Step{{Text: "hello"}}})
//		pi.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", s.Collector.URL())
//		pi.Run(t, harness.Agentotel(t), "run", "--", "pi", "--mode", "json", "hi")
//		s.Prometheus.WaitValue(t, `sum(agent_runs_total)`, 1)
//	}
//
// Everything that a test starts ends with that test. The tests need Linux and
// e2e/install.sh. Run them with -count=1: Go's test cache does not see changes
// outside this module.
package harness
