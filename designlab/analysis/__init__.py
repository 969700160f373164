"""Judge a design before the experiment, and fit the model after it."""

from designlab.analysis.comparison import Comparison, compare_designs
from designlab.analysis.evaluation import Evaluation, evaluate_design
from designlab.analysis.fitting import Fit, fit_model
from designlab.analysis.run_size import RunsNeeded, runs_needed

__all__ = [
    "Comparison",
    "Evaluation",
    "Fit",
    "RunsNeeded",
    "compare_designs",
    "evaluate_design",
    "fit_model",
    "runs_needed",
]
