"""The worker with the cases of ops for benchmarks. Many of those can be open at once."""
