PYTHON ?= python3
BIN := .venv/bin
NATIVE := $(wildcard custom_ops/*.cc custom_ops/*.h custom_ops/search/* custom_ops/tensorflow/*)
STRICT := -std=c++17 -Wall -Wextra -Werror -fopenmp-simd
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS
SANITIZED := build/sanitized/$(notdir $(CXX))
NATIVE_TESTS := $(SANITIZED)/ops_test $(SANITIZED)/search_test
objects = $(patsubst custom_ops/%.cc,$(SANITIZED)/%.o,$(wildcard $(addprefix custom_ops/,$(1))))

.PHONY: demo test test-slow test-parakeet native-test-programs native-test lint bench

demo: .venv/.product
	$(BIN)/tfasr_recipe --workdir=exp/demo

test: .venv/.test native-test
	$(BIN)/pytest -n 2 --dist=worksteal -m "not slow and not parakeet"

test-slow: .venv/.test
	$(BIN)/pytest -n 2 --dist=worksteal -m "slow and not parakeet"

# It downloads 2.5 GB, unless TFASR_TEST_PARAKEET names a directory with the imported model.
test-parakeet: .venv/.test
	TFASR_TEST_HUB=1 $(BIN)/pytest -m parakeet

native-test-programs: $(NATIVE_TESTS)

native-test: $(NATIVE_TESTS)
	$(SANITIZED)/ops_test
	$(SANITIZED)/search_test

lint: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy
	$(CXX) $(STRICT) -fsyntax-only $(filter %.cc,$(NATIVE))

# `make bench ONLY="ctc prune"` runs some of them.
bench: .venv/.bench
	$(BIN)/python -m benchmarks $(ONLY)

$(SANITIZED)/ops_test: $(call objects,tests/ops_test.cc *.cc)
$(SANITIZED)/search_test: $(call objects,tests/search_*.cc search/*.cc automaton.cc parallel.cc viterbi.cc)
$(NATIVE_TESTS):
	$(CXX) $(SANITIZERS) -pthread $^ -o $@

$(SANITIZED)/%.o: custom_ops/%.cc $(wildcard custom_ops/*.h custom_ops/*/*.h)
	@mkdir -p $(@D)
	$(CXX) $(STRICT) $(SANITIZERS) -O1 -g1 -c $< -o $@

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.product: setup.py pyproject.toml $(NATIVE) | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.test .venv/.bench: .venv/.%: setup.py pyproject.toml $(NATIVE) | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@ .venv/.product
