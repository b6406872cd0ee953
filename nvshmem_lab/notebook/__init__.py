"""The magics: a thin layer over the Python API."""
