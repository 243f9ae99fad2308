PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(PATH)
INSTALL = .venv/bin/python -m pip install --quiet --disable-pip-version-check -c constraints.txt -e

.PHONY: run test lint docs bench floors

run: .venv/.base
	.venv/bin/dvc repro

test: .venv/.dev
	.venv/bin/pytest -n 2 --dist loadgroup

lint: .venv/.dev
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy

docs: .venv/.dev
	.venv/bin/mkdocs build --quiet

bench: .venv/.bench
	.venv/bin/python -m benchmarks

# The tests, with each dependency at the lowest version that pyproject.toml allows.
floors:
	$(PYTHON) -m venv .venv-floors
	grep -oE '"[A-Za-z0-9_-]+>=[0-9.]+"' pyproject.toml | tr -d '"' | sed 's/>=/==/' > .venv-floors/pins
	.venv-floors/bin/python -m pip install --quiet -c .venv-floors/pins -e '.[dev]'
	.venv-floors/bin/pytest -n 2 --dist loadgroup

.venv/bin/python:
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml constraints.txt | .venv/bin/python
	$(INSTALL) .
	touch $@

.venv/.dev .venv/.bench: .venv/.%: pyproject.toml constraints.txt | .venv/bin/python
	$(INSTALL) '.[$*]'
	touch $@ .venv/.base
