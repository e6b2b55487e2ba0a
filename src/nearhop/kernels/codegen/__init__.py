"""From a sweep to LLVM IR, and from there to machine code."""
