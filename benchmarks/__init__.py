"""Our ops beside their peers. docs/performance.md gives the method."""
