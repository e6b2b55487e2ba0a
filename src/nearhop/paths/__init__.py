"""Execution-path pruning: blocks that hold only the paths that reach the targets."""
