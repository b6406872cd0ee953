"""Text, HTML and widgets, made from plain data. Nothing here talks to a pool."""
