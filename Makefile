PYTHON ?= python3
VENV ?= .venv
LISTEN ?= 127.0.0.1:9797
# Many tests wait for a daemon, so twice as many run as two cores would suggest.
JOBS ?= 4
FUZZ ?= kmsg netconsole parser syslog telnet
FUZZ_SECONDS ?= 600

BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
DEMO_STATE := .cache/demo
LOWEST := .cache/lowest
LINUX := linux-source-6.1 linux-source-6.12

.PHONY: help install run test test-lowest lint format deb e2e fuzz map constraints clean

help: ## List these targets
	@sed -n 's/^\([a-z0-9-]*\):.*## /\1\t/p' Makefile | expand -t 14

install: $(INSTALLED) ## Make the virtual environment, with the development tools

run: $(INSTALLED) ## Watch the example consoles and serve their page, until Ctrl-C
	@rm -rf $(DEMO_STATE)
	$(BIN)/oopswatch watch --config examples/demo.toml \
	  --state $(DEMO_STATE) --listen $(LISTEN) --log-format text

test: $(INSTALLED) ## Run the tests that need no QEMU, root or network
	$(BIN)/pytest --numprocesses=$(JOBS) --ignore=tests/e2e

test-lowest: ## Run those tests with the lowest declared version of each dependency
	$(PYTHON) -m venv --clear $(LOWEST)
	sed -n '/^dependencies/,/^dev/p' pyproject.toml | grep -oE '[a-z0-9._-]+(\[[a-z]+\])?>=[0-9.]+' \
	  | sed -E 's/(\[.*\])?>=/==/' > $(LOWEST)/constraints.txt
	$(LOWEST)/bin/pip install --quiet --disable-pip-version-check \
	  --constraint $(LOWEST)/constraints.txt --editable '.[test,gce,nats]'
	$(LOWEST)/bin/pytest --numprocesses=$(JOBS) -p no:cacheprovider --ignore=tests/e2e

lint: $(INSTALLED) ## Check style, formatting and types
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

format: $(INSTALLED) ## Format the code and apply safe fixes
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

deb: $(INSTALLED) ## Build dist/oopswatch_*.deb for this Debian or Ubuntu release; needs binutils
	$(BIN)/python systemd/debian/build.py dist

e2e: $(INSTALLED) ## Run the tests on real parts; needs the packages in .ci/packages.txt
	$(BIN)/pytest --durations=5 -k '$(ONLY)' tests/e2e

fuzz: $(INSTALLED) ## Fuzz each decoder in FUZZ for FUZZ_SECONDS
	$(BIN)/pip install --quiet --disable-pip-version-check 'atheris>=3,<4'
	set -e; for target in $(FUZZ); do \
	  $(BIN)/python -m fuzz $$target -max_total_time=$(FUZZ_SECONDS); done

map: $(INSTALLED) ## Rebuild the shipped kernel map from Debian's sources; needs Debian 12
	rm -rf .cache/linux && mkdir -p .cache/linux
	cd .cache/linux && apt-get download $(LINUX) && for deb in *.deb; do \
	  dpkg-deb --fsys-tarfile $$deb | tar -xO --wildcards '*/linux-source-*.tar.xz' | tar -xJ; done
	$(BIN)/oopswatch index $(LINUX:%=.cache/linux/%) -o daemon/oopswatch/kernelmap/linux.map

constraints: ## Pin every dependency at its newest version
	$(PYTHON) -m venv --clear .cache/pins
	.cache/pins/bin/pip install --quiet --editable '.[dev,gce,nats]'
	{ echo '# The versions that are tested. `make constraints` writes this file.'; \
	  .cache/pins/bin/pip freeze --exclude-editable; } > constraints.txt

clean: ## Remove the virtual environment and everything built or fetched
	rm -rf $(VENV) .cache build dist daemon/*.egg-info

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("oopswatch needs Python 3.11 or newer: try make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt \
	  --editable '.[dev,gce,nats]'
	@$(BIN)/python -m compileall -q daemon
	@touch $@
