// Package bench holds the benchmarks behind docs/performance.md. Each measures
// its baseline in the same run and reports a ratio. They need Linux, for a
// thread's CPU time and a process's peak memory; bench/run.sh runs them all.
package bench
