"""One benchmark to a module. Each has `measure(run)`, which yields figures."""
