"""Pictures of designs and fits. Each is drawn on `ax`, or a new figure, and returns the axes."""

from designlab.plots.correlations import plot_correlations
from designlab.plots.design import plot_design
from designlab.plots.design_space import plot_design_space
from designlab.plots.effects import plot_effects
from designlab.plots.guesses import plot_guesses
from designlab.plots.pairs import plot_pairs
from designlab.plots.residuals import plot_residuals
from designlab.plots.separation import plot_separation
from designlab.plots.sizes import plot_power
from designlab.plots.surfaces import plot_contour, plot_profiles
from designlab.plots.ternary import plot_ternary
from designlab.plots.variance import plot_variance

__all__ = [
    "plot_contour",
    "plot_correlations",
    "plot_design",
    "plot_design_space",
    "plot_effects",
    "plot_guesses",
    "plot_pairs",
    "plot_power",
    "plot_profiles",
    "plot_residuals",
    "plot_separation",
    "plot_ternary",
    "plot_variance",
]
