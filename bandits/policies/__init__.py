"""Policies see actions and feedback, and never an instance or its parameter."""
