"""What a worker needs round a running program, on either backend."""
