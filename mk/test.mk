# Runs the tests and the benchmarks. pytest runs the C unit tests too, so one count covers all.

TESTS ?= tests/unit tests/sim tests/fuzz tests/e2e tests/chaos tests/cuda tests/tensorflow
# More processes than two cores, since many tests mostly wait.
PYTEST_FLAGS ?= --numprocesses 4 --dist loadfile

.PHONY: test test-sanitize test-programs bench
test-programs: all $(UNIT_TESTS) $(C_BENCHMARKS) $(TEST_DRIVERS)

test: setup-test ## run all tests, or those in TESTS=...
	@$(MAKE) $(REMAKE_FLAGS) test-programs
	$(VENV)/bin/python -m pytest $(PYTEST_FLAGS) $(TESTS)

test-sanitize: ## run the unit and end-to-end tests under ASan and UBSan, with leak checks
	@$(MAKE) --no-print-directory test BUILD=$(BUILD)/asan SANITIZE=address,undefined \
		TESTS='$(filter-out tests/tensorflow,$(TESTS))'

# PyTorch and the image loaders are large, and are set up only for the parts that use them.
benches = $(or $(findstring $1,$(BENCH_FLAGS)),$(if $(filter --only% --help,$(BENCH_FLAGS)),,yes))
bench: setup-test $(if $(call benches,training)$(call benches,models),setup-torch)
bench: $(if $(call benches,images),setup-images)
bench: ## measure against TensorFlow and PyTorch; BENCH_FLAGS=--help lists the options
	@$(MAKE) $(REMAKE_FLAGS) all $(C_BENCHMARKS) $(SIM_PROGRAMS)
	@$(VENV)/bin/python -m tests.bench $(BENCH_FLAGS)
