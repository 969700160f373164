"""Speed and memory of the approximate-design solvers."""
