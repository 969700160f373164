"""From settings to feature rows: a `Model` on a `Domain` gives a `CandidateSet`."""
