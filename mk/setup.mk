# Installs what is missing, and runs the demo.

SCRIPTS := tools/scripts
VENV := .venv
VENV_TORCH := .venv-torch
export MILLRACE_BUILD := $(BUILD)

# Packages change what pkg-config says, so what needs them is built by a second make.
# It uses every core unless the caller chose a -j.
REMAKE_FLAGS = --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

.PHONY: setup setup-test setup-lint setup-torch setup-photographs setup-images demo mnist
setup: ## install the Debian packages that the build needs
	@$(SCRIPTS)/install-packages.sh build

setup-test:
	@$(SCRIPTS)/install-packages.sh build test
	@$(SCRIPTS)/make-venv.sh $(VENV) tests/requirements.txt

setup-lint: setup-test
	@$(SCRIPTS)/install-packages.sh lint

setup-torch: setup-test
	@$(SCRIPTS)/install-packages.sh torch
	@$(SCRIPTS)/make-venv.sh $(VENV_TORCH) tests/bench/requirements-torch.txt

setup-photographs: setup-test
	@$(SCRIPTS)/install-packages.sh photographs

# The benchmark names and skips a peer that does not install.
setup-images: setup-torch setup-photographs
	-@$(SCRIPTS)/make-venv.sh $(VENV_TORCH) tests/bench/requirements-images.txt
	-@$(SCRIPTS)/make-venv.sh $(VENV_TORCH) tests/bench/requirements-dali.txt

demo: setup ## build, start a tier, train on MNIST from it, and stop it
	@$(MAKE) $(REMAKE_FLAGS) all
	@$(SCRIPTS)/demo.sh $(TRAINER_FLAGS)

mnist: ## download the MNIST digits into data/mnist
	@$(SCRIPTS)/install-packages.sh download
	@$(SCRIPTS)/download-mnist.sh data/mnist
