# Runs the tests and the benchmarks. pytest runs the C unit tests too, so one count covers all.

TESTS ?= tests/unit tests/sim tests/fuzz tests/e2e tests/chaos tests/cuda tests/tensorflow
# More processes than two cores, since many tests mostly wait.
PYTEST_FLAGS ?= --numprocesses 4 --dist loadfile

.PHONY: test test-sanitize test-programs bench
test-programs: all $(UNIT_TESTS) $(C_BENCHMARKS) $(TEST_DRIVERS)

test: setup-test ## run all tests, or those in TESTS=...
	@$(MAKE) $(REMAKE_FLAGS) test-programs
	$(VENV)/bin/python -m pytest $(PYTEST_FLAGS) $(TESTS)

# Of TensorFlow's tests, the quick set has only the main ones of its tasks and queues.
SANITIZE_SET ?= all
SANITIZE_TESTS_all = $(TESTS)
SANITIZE_TESTS_quick = $(filter-out tests/tensorflow,$(TESTS)) \
	$(patsubst %,tests/tensorflow/test_service_%.py,datasets jobs faults)

test-sanitize: setup-test ## run the tests under ASan and UBSan, with leak checks
	@$(MAKE) $(REMAKE_FLAGS) $(LIBRARY)
	@$(MAKE) --no-print-directory test BUILD=$(BUILD)/asan SANITIZE=address,undefined \
		PLAIN_LIBRARY=$(LIBRARY) TESTS='$(SANITIZE_TESTS_$(SANITIZE_SET))'

# For the kernels part: a worker that leaves JPEG's Huffman codes to libjpeg-turbo.
LIBJPEG_WORKER := $(BUILD)/tests/bench/worker_with_libjpeg
$(LIBJPEG_WORKER): $(BUILD)/obj/worker/main.o $(BUILD)/obj/tests/preload/no_own_huffman.o \
		$(call archives,worker common)
	$(call link)

# PyTorch and the image loaders are large, and are set up only for the parts that use them.
benches = $(or $(findstring $1,$(BENCH_FLAGS)),$(if $(filter --only% --help,$(BENCH_FLAGS)),,yes))
bench: setup-test $(if $(call benches,training)$(call benches,models),setup-torch)
bench: $(if $(call benches,images),setup-images)
bench: $(if $(call benches,kernels),setup-photographs)
bench: ## measure against TensorFlow and PyTorch; BENCH_FLAGS=--help lists the options
	@$(MAKE) $(REMAKE_FLAGS) all $(C_BENCHMARKS) $(SIM_PROGRAMS) $(LIBJPEG_WORKER)
	@$(VENV)/bin/python -m tests.bench $(BENCH_FLAGS)
