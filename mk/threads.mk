# Runs the tests in which threads meet, as listed in tests/threads, under ThreadSanitizer.

THREAD_SETS ?= quick slow
THREAD_LISTS = $(THREAD_SETS:%=tests/threads/%.txt)
THREAD_TESTS = $(if $(filter file,$(origin TESTS)),$(addprefix @,$(THREAD_LISTS)),$(TESTS))
# The quick set builds only what it runs.
THREAD_PROGRAMS = $(if $(filter-out @%/quick.txt,$(THREAD_TESTS)),test-programs,all $(shell \
	sed -n 's|^tests/unit.*\[\(.*\)\]$$|$(BUILD)/tsan/tests/unit/\1|p' $(THREAD_LISTS)))
# The runtime of gcc 12 cannot start under the wider address randomization of newer kernels.
FIXED_ADDRESSES = $(shell setarch -R true 2>/dev/null && echo setarch -R)

.PHONY: test-threads
test-threads: setup-test ## run the threaded tests, or those in TESTS=..., under ThreadSanitizer
	@$(MAKE) $(REMAKE_FLAGS) $(LIBRARY)
	@$(MAKE) $(REMAKE_FLAGS) BUILD=$(BUILD)/tsan SANITIZE=thread NVCC= CFLAGS='-O2 -g1' \
		CPPFLAGS=-DMILLRACE_TSAN PLAIN_LIBRARY=$(LIBRARY) $(THREAD_PROGRAMS)
	MILLRACE_BUILD=$(BUILD)/tsan \
		TSAN_OPTIONS="atexit_sleep_ms=0:suppressions='$$PWD/tests/threads/suppressions.txt'" \
		$(FIXED_ADDRESSES) $(VENV)/bin/python -m pytest $(PYTEST_FLAGS) $(THREAD_TESTS)
