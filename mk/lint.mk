# Checks and applies the formatting, and runs the static checkers.

find_files = $(sort $(shell find $(wildcard $(LAYERS) tests) -type f $1))
C_FILES = $(call find_files,-name '*.[ch]' -o -name '*.cc')
TYPED_PYTHON_FILES = $(call find_files,-name '*.py' ! -name 'test_*') $(wildcard examples/*.py)
SHELL_FILES = $(call find_files,-name '*.sh' -o -name '*.bash') .ci/run tools/launch/millrace-launch \
	$(wildcard debian/*.postinst debian/*.prerm)
TIDY_STAMPS := $(patsubst %.c,$(BUILD)/tidy/%.ok,$(foreach dir,$(LAYERS) tests,$(call sources,$(dir))))

# A third of the analyzer's usual budget of states for each function, which halves the whole time.
ANALYZER_FLAGS := -Xclang -analyzer-config -Xclang max-nodes=75000

# The object stands in for the source and its headers, so only what changed is checked again.
$(BUILD)/tidy/%.ok: $(BUILD)/obj/%.o .clang-tidy
	@mkdir -p $(@D)
	@echo "TIDY $*.c"
	@clang-tidy --quiet $*.c -- -std=c17 $(ALL_CPPFLAGS) $(call isa_flags,$*.c) \
		$(ANALYZER_FLAGS) >$@ 2>&1 || { cat $@; exit 1; }

.PHONY: lint lint-format lint-tidy lint-python lint-shell lint-layers format
lint: setup-lint ## check formatting and the layers, and run clang-tidy, ruff, mypy and shellcheck
	@$(MAKE) $(REMAKE_FLAGS) --keep-going lint-format lint-python lint-shell lint-layers lint-tidy

lint-format:
	@clang-format --dry-run --Werror $(C_FILES)
	@$(VENV)/bin/ruff format --check .

lint-tidy: $(TIDY_STAMPS)

lint-python:
	@$(VENV)/bin/ruff check .
	@$(VENV)/bin/mypy $(TYPED_PYTHON_FILES)

lint-shell:
	@shellcheck $(SHELL_FILES)

lint-layers: all
	@$(VENV)/bin/python tools/scripts/check_layers.py $(BUILD)

format: setup-lint ## format the C and the Python
	@clang-format -i $(C_FILES)
	@$(VENV)/bin/ruff check --quiet --select I --fix .
	@$(VENV)/bin/ruff format .
