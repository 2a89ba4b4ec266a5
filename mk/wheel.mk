# Builds the Python package as a wheel that carries every library it links.

VENV_WHEEL := .venv-wheel
WHEEL_PYTHON := PATH="$(CURDIR)/$(VENV_WHEEL)/bin:$$PATH" $(VENV_WHEEL)/bin/python

.PHONY: wheel
wheel: ## build the Python package into build/wheel
	@$(SCRIPTS)/install-packages.sh build wheel
	@$(SCRIPTS)/make-venv.sh $(VENV_WHEEL) $(PACKAGING)/requirements-wheel.txt
	@rm -rf $(BUILD)/wheel $(BUILD)/wheel-bare
	@MAKEFLAGS= $(WHEEL_PYTHON) -m hatchling build --target wheel --directory $(BUILD)/wheel-bare
	@$(WHEEL_PYTHON) -m auditwheel repair --wheel-dir $(BUILD)/wheel $(BUILD)/wheel-bare/*.whl
	@echo "Install it with: pip install" $(BUILD)/wheel/*.whl
