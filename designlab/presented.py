"""Results hold numbers. This is their one way up to `present`, which turns them into words."""

import importlib


class Presented:
    def __str__(self) -> str:
        return str(importlib.import_module("designlab.present.results").text_of(self))

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return str(importlib.import_module("designlab.present.results").html_of(self))
