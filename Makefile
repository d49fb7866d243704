# Needs only Python 3.11 or later. The first target to run makes .venv.
PYTHON ?= python3
HW ?= ulx3s
BOARD ?= ulx3s-85f
BIN := .venv/bin
PACKAGES := workload arch mapping rtl gen runtime golden tb synth app
FILES := $(sort $(shell find $(PACKAGES) -type f -not -path '*/__pycache__/*' -not -name '.*'))

.PHONY: demo test test-slow lint bench bench-long synth install clean FORCE

demo: install
	$(BIN)/gridfold run gemm:197x768x768 --hw systolic-16x16
	$(BIN)/gridfold run conv:c=64,h=56,w=56,k=64,r=3,s=3,pad=1 --hw systolic-16x16

test: install
	$(BIN)/pytest -n auto --dist loadfile

test-slow: install
	$(BIN)/pytest -m slow

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright

# The figures of docs/performance.md.
bench: install
	$(BIN)/python bench/sim_rate.py
	$(BIN)/python bench/simulation.py
	$(BIN)/python bench/networks.py --only resnet50
	$(BIN)/python bench/commands.py
	$(BIN)/python bench/utilization.py
	$(BIN)/python bench/mappers.py

# These take hours.
bench-long: install
	$(BIN)/python bench/networks.py
	$(BIN)/python bench/mavec.py layouts
	$(BIN)/python bench/mavec.py vgg16
	$(BIN)/python bench/sweep.py
	$(BIN)/python bench/area.py fit
	$(BIN)/python bench/regression.py
	$(BIN)/python bench/mutants.py

synth: install
	$(BIN)/gridfold synth --hw $(HW) --board $(BOARD)

# A strict editable install is a tree of links in build/, one for each file, which lets type checkers
# resolve `gridfold.*`. So it is redone when the list of files changes, or when that tree is gone.
install: build/installed

build/installed: pyproject.toml build/files $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check -e '.[dev]' -C editable_mode=strict
	@touch $@

build/files: FORCE
	@mkdir -p build
	@echo $(FILES) | cmp -s - $@ || echo $(FILES) > $@

$(BIN)/pip:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check 'pip>=23.1'

clean:
	rm -rf .venv build dist *.egg-info
