"""Known answers on public data sets from Rdatasets, in the folder that DESIGNLAB_DATA names."""

import os
import shlex
from pathlib import Path

import pytest

FOLDER = Path(os.environ.get("DESIGNLAB_DATA", "")).absolute()
INPUTS = (
    "cement, blast_furnace_slag, fly_ash, water, superplasticizer, coarse_aggregate, "
    "fine_aggregate, age"
)


def data(name):
    if not (FOLDER / name).exists():
        pytest.skip(f"set DESIGNLAB_DATA to a folder that holds {name}")
    return shlex.quote(str(FOLDER / name))


@pytest.mark.parametrize(
    ("model", "d_value", "g_value"), [("linear", 0.3187363, 9), ("quadratic", 0.03478845, 45)]
)
def test_concrete(shell, model, d_value, g_value):
    command = f"solve {data('concrete.csv')} --model '{model}({INPUTS})'"
    assert shell.json(command)["value"] == pytest.approx(d_value, rel=2e-6)
    assert shell.json(f"{command} --criterion G")["value"] == pytest.approx(g_value, rel=2e-6)


@pytest.mark.parametrize(
    ("name", "model", "max_gap", "kappa_star"),
    [
        ("TeachingRatings.csv", "age + beauty + allstudents", 2.54186, 1.41195),
        ("CPS1985.csv", "education + experience", 2.22951, 1.11475),
    ],
)
def test_bias_between_genders(shell, name, model, max_gap, kappa_star):
    result = shell.json(f"bias {data(name)} --group gender --model '{model}'")
    figures = [result[key] for key in ("separation", "bias_variance", "max_gap", "kappa_star")]
    assert figures == pytest.approx([0, 1, max_gap, kappa_star], abs=6e-6)


def test_wind_tunnel(shell):
    """As SAS and lmerTest give them."""
    fit = shell.json(f"fit {data('wind-tunnel.csv')} --model quadratic --response EFFICIENCY")
    variances = list(fit["variance_components"].values())
    assert variances == pytest.approx([3.3021781e-4, 2.1963902e-4], rel=1e-6)
    found = {
        row["term"]: [row["estimate"], row["std_error"], row["df"]] for row in fit["coefficients"]
    }
    assert found["FRH"] == pytest.approx([-0.060867646, 0.007902491, 3.97850], rel=2e-6)
    assert found["YA"] == pytest.approx([-0.024718751, 0.002734473, 31.03307], rel=2e-6)
