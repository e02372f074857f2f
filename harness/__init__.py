"""Real servers, clusters and processes on this machine's loopback, for tests and benchmarks alike."""
