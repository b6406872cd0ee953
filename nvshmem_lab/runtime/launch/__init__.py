"""From arguments to operations on streams, and from the PEs' reports to an outcome."""
