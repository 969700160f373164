"""Judge a design before the experiment, and fit the model after it. Numbers only."""
