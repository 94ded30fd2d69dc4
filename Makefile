PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python
COMPILE = $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --generate-hashes \
	--custom-compile-command "make $@"
CLIENT_LOCKS := tests/clients/programs
# An editable install holds a copy of the migrations. A folder changes when a file leaves it.
MIGRATIONS := $(shell find migrations -name __pycache__ -prune -o -print)

.PHONY: up test test-rest test-all lint bench faults peers lock lock-clients servers clients

up: .venv/.runtime
	@exec $(BIN)/chatledger up

# It needs Python alone.
test: .venv/.dev
	$(BIN)/pytest --numprocesses 3 --part quick

# What needs database servers, nginx, Node, a browser, clients or the embedding model, or is slow.
test-rest: .venv/.dev servers clients
	$(BIN)/pytest --numprocesses 2 --part rest

test-all: test test-rest

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Some of them: make bench BENCH="turns depth"
bench: .venv/.dev peers servers
	$(BIN)/python -m benchmarks $(BENCH)

peers: .venv-peers/.installed benchmarks/peers/portkey/node_modules

# Longer, or with a seed: make faults FAULTS="--faults 1000 --seed 7"
faults: .venv/.dev servers
	$(BIN)/python -m tests.faults $(FAULTS)

# Versions already locked are kept. To move them: make lock LOCK_FLAGS=--upgrade
lock: | $(BIN)/uv
	$(COMPILE) $(LOCK_FLAGS) pyproject.toml --all-extras --output-file requirements/dev.txt
	$(COMPILE) pyproject.toml --constraints requirements/dev.txt --no-annotate \
		--output-file requirements/runtime.txt

# Run it after a change to a client's version in tests/clients/programs.
lock-clients: | $(BIN)/uv
	$(COMPILE) $(LOCK_FLAGS) $(CLIENT_LOCKS)/aider.in --no-annotate \
		--output-file $(CLIENT_LOCKS)/aider.txt
	$(COMPILE) $(LOCK_FLAGS) $(CLIENT_LOCKS)/open-webui.in --no-annotate \
		--excludes $(CLIENT_LOCKS)/open-webui.excluded --output-file $(CLIENT_LOCKS)/open-webui.txt
	cd $(CLIENT_LOCKS) && npm install --loglevel=error --package-lock-only --no-audit --no-fund

servers:
	@.ci/install-servers

# To share one install between checkouts: export CLIENTS_PREFIX=/some/folder
clients: servers | $(BIN)/uv
	@.ci/install-clients

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check "uv>=0.14,<0.15"

.venv/.runtime: pyproject.toml requirements/runtime.txt $(MIGRATIONS) | $(BIN)/uv
	$(INSTALL) --require-hashes --requirements requirements/runtime.txt
	$(INSTALL) --no-deps --reinstall-package chatledger --editable .
	@touch $@

.venv/.dev: .venv/.runtime requirements/dev.txt
	$(INSTALL) --require-hashes --requirements requirements/dev.txt
	@touch $@

.venv-peers/.installed: benchmarks/peers/requirements.txt | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python .venv-peers
	$(BIN)/uv pip sync --quiet --python .venv-peers/bin/python $<
	@touch $@

benchmarks/peers/portkey/node_modules: benchmarks/peers/portkey/package-lock.json
	npm ci --silent --ignore-scripts --prefix $(@D)
	@touch $@
