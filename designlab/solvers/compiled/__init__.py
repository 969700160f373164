"""solver="compiled": the same methods and scans, in machine code. Importing it loads numba."""
