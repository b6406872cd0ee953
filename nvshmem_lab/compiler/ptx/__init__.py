"""Reading PTX, and what its control and data flow say about it."""
