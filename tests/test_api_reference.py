import re
from pathlib import Path

import pytest

import bandits
import designlab


@pytest.mark.parametrize("package", [designlab, designlab.plots, bandits])
def test_every_public_name_loads_and_is_in_the_reference(package):
    page = (Path(__file__).parents[1] / "docs" / "api.md").read_text(encoding="utf-8")
    words = set(re.findall(r"\w+", page))
    assert [
        name for name in package.__all__ if not getattr(package, name) or name not in words
    ] == []
