"""The compiled tabu search. Importing any module here imports numba."""
