# Every target builds its own environment in .venv, and needs only the Python that .python-version names.
PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: demo test lint compare guard

demo: .venv/has-package
	$(BIN)/fastspec demo --overwrite

test: .venv/has-tools
	$(BIN)/pytest

lint: .venv/has-tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Time fastspec beside its rivals, and print the ratios.
compare: .venv/has-rivals
	$(BIN)/python -m benchmarks.compare $(ARGS)

# Fail if the commit at HEAD is slower than main, or takes more memory.
guard: .venv/has-tools
	$(BIN)/python -m benchmarks.guard $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-package: EXTRAS :=
.venv/has-tools: EXTRAS := [dev]
.venv/has-rivals: EXTRAS := [dev,rivals]
.venv/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.$(EXTRAS)'
	touch $@
