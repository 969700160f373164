"""Designs for several guesses or models at once, and for candidates that bring several rows."""
