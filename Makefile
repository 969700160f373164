PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint wheel test-lowest

demo: .venv/installed
	$(BIN)/designlab solve --factor temperature=150:200:5 --factor pressure=1:5:5 \
		--factor catalyst=A,B --model quadratic --runs 12

test: .venv/installed
	$(BIN)/pytest -q -n 2

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

wheel: .venv/installed
	.ci/check-wheel

test-lowest: .venv/installed
	$(PYTHON) -m venv --clear build/lowest
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip install --python build/lowest/bin/python --resolution lowest-direct \
		--editable ".[test]"
	build/lowest/bin/pytest -q -n 2

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
