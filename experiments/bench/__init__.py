"""The benchmark command: suites of cells, the processes that measure them, and the tables."""
