"""Speed and memory beside the peers, each pair in one run. docs/benchmarks.md has the method and figures."""
