"""Pictures of designs. Each function draws on `ax`, or on a new figure, and returns the axes."""

from designlab.plots.correlations import plot_correlations
from designlab.plots.design import plot_design
from designlab.plots.design_space import plot_design_space
from designlab.plots.guesses import plot_guesses
from designlab.plots.separation import plot_separation
from designlab.plots.variance import plot_variance

__all__ = [
    "plot_correlations",
    "plot_design",
    "plot_design_space",
    "plot_guesses",
    "plot_separation",
    "plot_variance",
]
