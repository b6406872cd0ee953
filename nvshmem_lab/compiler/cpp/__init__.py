"""The lexical side of C++: comments, literals and includes."""
