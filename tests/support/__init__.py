"""The real things that the tests, the demo, the soak and the benchmark run against."""
