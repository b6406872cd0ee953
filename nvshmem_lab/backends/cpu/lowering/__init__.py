"""PTX to LLVM IR: frames, memory checks, and threads that can be suspended."""
