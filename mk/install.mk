# Installs and uninstalls, and builds the Debian packages. docs/installing.md has the variables.

VERSION := $(shell sed -n 's/.*MILLRACE_VERSION "\(.*\)"/\1/p' common/base/version.h)
PACKAGING := tools/packaging

PREFIX ?= /usr/local
LIBDIR = $(PREFIX:/=)/lib
UNITDIR = $(PREFIX:/=)/lib/systemd/system
SYSCONFDIR = $(filter-out /usr /usr/local,$(PREFIX:/=))/etc
# Through the environment, so that no shell reads the paths.
$(foreach name,PREFIX LIBDIR UNITDIR SYSCONFDIR,$(eval install uninstall: export $(name) := $$($(name))))

.PHONY: install uninstall deb
install: all ## install under PREFIX (/usr/local), and that under DESTDIR
	@$(PACKAGING)/install.sh install $(BUILD) $(VERSION)

uninstall: ## remove what install put there, but for settings that were edited
	@$(PACKAGING)/install.sh uninstall $(BUILD) $(VERSION)

deb: ## build the Debian packages into build/deb
	@$(SCRIPTS)/install-packages.sh build deb
	@$(PACKAGING)/build-deb.sh $(BUILD)/deb '$(if $(CUDA_MISSING),,pkg.millrace.cuda)' \
		Makefile README.md CHANGELOG.md $(LAYERS) debian docs mk proto systemd
