"""The ways to run a sweep: plain XLA, which is the specification, and generated code."""
