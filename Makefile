PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
INSTALL := install --quiet --constraint constraints.txt --editable '.[test]'
# Notebooks are checked in a scratch copy, so that no earlier run in outputs/ can stand in for the code.
IN_A_COPY := scratch=$$(mktemp -d) && trap 'rm -rf "$$scratch"' EXIT && "$(BIN)/pulse" init "$$scratch" >/dev/null && cd "$$scratch"

.PHONY: demo lab test lint unit nbval notebooks supplements figure bench

demo: .venv/ready  ## run every notebook on the synthetic cohort, into outputs/demo
	"$(BIN)/pulse" run -f params/studies/demo.yaml

lab: .venv/ready  ## open the notebooks
	"$(BIN)/jupyter" lab notebooks/00_start_here.ipynb

test: .venv/ready
	$(MAKE) -j3 lint unit nbval

lint: .venv/ready
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"

unit: .venv/ready
	OMP_NUM_THREADS=1 "$(BIN)/pytest" --numprocesses=auto --maxprocesses=4 --dist=loadfile --no-loadscope-reorder

nbval: .venv/ready
	$(IN_A_COPY) && OMP_NUM_THREADS=1 "$(BIN)/pytest" --nbval --nbval-current-env notebooks

notebooks: .venv/ready  ## refresh the outputs that are stored in notebooks/, which nbval compares
	$(IN_A_COPY) && "$(BIN)/jupyter" nbconvert --execute --inplace --ExecutePreprocessor.record_timing=False notebooks/*.ipynb \
		&& "$(BIN)/jupyter" nbconvert --coalesce-streams notebooks/*.ipynb && cp notebooks/*.ipynb "$(CURDIR)/notebooks/"
	"$(BIN)/python" -c "from pulse_utils.supplement.jobs import sign; sign()"

supplements: .venv/ready  ## refresh outputs/supplement; the real studies must have been imported into data/
	"$(BIN)/pulse" run -f params/studies/paper_size.yaml -p output_dir outputs/supplement/paper_size
	for name in studentlife semeval ghent parkinson ssaqs; do \
		"$(BIN)/pulse" run -f params/studies/$$name.yaml -p output_dir outputs/supplement/$$name -p shareable true --pages-only || exit; \
	done
	rm -f outputs/supplement/*/.gitignore  # A new output folder ignores itself, and these are to be committed.

figure: .venv/ready  ## redraw the README's figure from docs/results.md
	"$(BIN)/python" docs/figures/draw_results.py

bench: .venv/ready  ## about an hour, on an idle machine
	"$(BIN)/python" -m tests.benchmarks

# uv is quick, but it does not read pip's settings. Behind a mirror, pip takes over.
.venv/ready: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "PULSE needs Python 3.11 or newer. Name one: make PYTHON=python3.12")'
	test -x "$(BIN)/pip" || $(PYTHON) -m venv .venv
	"$(BIN)/pip" install --quiet --constraint constraints.txt uv
	"$(BIN)/uv" pip $(INSTALL) --compile-bytecode --python "$(BIN)/python" || "$(BIN)/pip" $(INSTALL)
	touch $@
