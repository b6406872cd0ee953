"""What users hold: Pool, SymmetricArray, Kernel and Result."""
