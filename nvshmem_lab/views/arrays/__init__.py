"""Views of arrays and of a launch's result."""
