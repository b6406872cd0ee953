"""The state behind a pool: its workers, its heap and its loaded modules. It takes plain records."""
