"""One module for each operation: its public functions, its keywords, its results, its gradient and its record."""
