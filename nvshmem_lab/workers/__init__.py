"""One process a PE, and the messages that pass between them and the notebook."""
