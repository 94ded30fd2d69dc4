"""Real servers and a scripted model provider, for tests, fault runs and benchmarks."""
