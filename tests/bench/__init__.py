"""Speed and memory, measured beside perftest; docs/performance.md has the method."""
