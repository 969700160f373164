"""The search for designs in whole runs."""
