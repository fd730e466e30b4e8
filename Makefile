PYTHON ?= python3
BIN := .venv/bin
PAGE_BIN := scripts/page_checks/node_modules/.bin
PRETTIER := $(PAGE_BIN)/prettier --log-level warn --print-width 120 'gateway/supervisor_gateway/web/static/review/**/*.{js,ts}'
ARGS ?= demo
FUZZ_SECONDS ?= 60
# For example: make pytest TESTS="tests/kernel -k approval"
TESTS ?= -n 4 -m "not slow and not forges and not cluster"

.PHONY: run test quick lint pytest slow forges cluster coverage fuzz fuzz-parsers night proof crash bench llama platforms installs release-fixture format stubs reference lock

run: .venv/installed
	@$(BIN)/agent-supervisor $(ARGS)

test: lint pytest
	scripts/check_installs uv:wheel:$(CURDIR)/$(BIN)/python

quick: lint
	@scripts/require git node ps rg
	scripts/isolated $(BIN)/pytest -n 3 -m quick --quiet

lint: .venv/installed-dev scripts/page_checks/node_modules/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(PAGE_BIN)/tsc --project scripts/page_checks
	$(PRETTIER) --check
	$(BIN)/buf lint
	$(BIN)/buf build --output .venv/contracts.binpb
	for old in tests/releases/*/contracts.binpb; do $(BIN)/buf breaking .venv/contracts.binpb --against $$old || exit 1; done
	$(BIN)/python scripts/generate_stubs.py --check
	$(BIN)/python scripts/generate_reference.py --check

pytest: .venv/installed-dev tests/sandbox/node_modules/installed tests/real_agents/node_modules/installed examples/node/node_modules/installed
	@scripts/require git git-lfs node npm cargo ps rg strace chromium bwrap curl openssl socat
	scripts/isolated $(BIN)/pytest $(TESTS)

slow: TESTS = -n 3 -m slow
slow: pytest

forges: .venv/installed-dev .forges/installed
	@scripts/require git git-lfs node openssl
	scripts/isolated $(BIN)/pytest -n 4 -m forges tests/forges $(FORGES)

cluster: TESTS = -n 2 -m cluster tests/cluster
cluster: pytest

coverage: .venv/installed-dev
	scripts/coverage $(MAKE) pytest

fuzz: export TEST_GIT_SEEDS = 100
fuzz: export SHELL_ROUNDS = 5
fuzz: export ROUTE_EXAMPLES = 100
fuzz: TESTS = -n 3 --timeout 1800 tests/worktrees/test_against_plain_git.py tests/agents/test_reading_commands.py tests/fuzz
fuzz: pytest fuzz-parsers

# atheris has wheels for few systems, so it is not among the development dependencies.
fuzz-parsers: .venv/installed-dev
	$(BIN)/uv pip install --quiet --python .venv atheris
	for target in model_replies agent_frames transcript_records patches git_diffs proxy_requests; do \
		scripts/isolated $(BIN)/python -m tests.fuzz $$target -max_total_time=$(FUZZ_SECONDS) -max_len=1000 -len_control=0 \
			-verbosity=0 -print_final_stats=1 -artifact_prefix=.venv/ || exit 1; \
	done

night: .venv/installed-dev tests/real_agents/node_modules/installed .night/fetched
	@scripts/require git node npm rg bwrap
	scripts/isolated $(BIN)/python -m tests.night $(NIGHT)

proof: .venv/installed-dev
	@scripts/require git node npm cargo bwrap
	TEST_PATIENCE_S=900 scripts/isolated $(BIN)/python -m tests.proof.measure $(PROOF)

crash: .venv/installed-dev tests/real_agents/node_modules/installed
	@scripts/require git node bwrap
	scripts/isolated $(BIN)/python -m tests.crash.campaign $(CRASH)

bench: .venv/installed-dev .night/fetched tests/real_agents/node_modules/installed .bench/installed
	@scripts/require git node npm cc chromium bwrap openssl socat
	scripts/isolated $(BIN)/python -m tests.benchmarks $(BENCH)

# A real llama.cpp server, with a model so small that its context soon fills.
llama: export TEST_PATIENCE_S = 600
llama: TESTS = tests/llama/sessions.py
llama: .conda/llama/model.gguf pytest

# conda-forge's builds of the oldest Python and the newest, and the GitHub Actions workflow.
platforms: .conda/actionlint/installed .venv/installed-dev
	.conda/actionlint/bin/actionlint
	scripts/check_pythons $(PYTHONS)

installs: $(BIN)/uv
	scripts/check_installs $(INSTALLS)

# What later versions are held to: this one's state files and contracts.
release-fixture: .venv/installed-dev
	scripts/isolated $(BIN)/python -m tests.releases.record
	$(BIN)/buf build --exclude-source-info --output tests/releases/$$($(BIN)/agent-supervisor --version | cut -d' ' -f2)/contracts.binpb

format: .venv/installed-dev scripts/page_checks/node_modules/installed
	$(PRETTIER) --write
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

stubs: .venv/installed-dev
	$(BIN)/python scripts/generate_stubs.py

reference: .venv/installed-dev
	$(BIN)/python scripts/generate_reference.py

lock: .venv/installed-dev
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		pyproject.toml --all-extras --group dev --output-file constraints.txt

# Set-up writes to stderr, so that `make -s run ARGS="... --json"` prints only the result.
$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed. Set PYTHON=/path/to/it.")'
	@$(PYTHON) -m venv .venv || { echo "Python's venv module is needed (Debian: apt-get install python3-venv)." >&2; exit 1; }
	@$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt uv >&2

INSTALL = $(BIN)/uv pip install --quiet --python .venv --compile-bytecode --constraint constraints.txt --editable .

.venv/installed: pyproject.toml constraints.txt | $(BIN)/uv
	@echo "Installing into .venv" >&2
	@$(INSTALL)
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --all-extras --requirements pyproject.toml --group dev
	@touch .venv/installed $@

# The peers get an environment of their own.
.bench/installed: tests/benchmarks/peers/requirements.txt | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .bench/venv
	$(BIN)/uv pip install --quiet --python .bench/venv --compile-bytecode --requirements $<
	npm install --prefix .bench --no-save --no-audit --no-fund pm2@7.0.4
	@touch $@

# The real programs, and GitHub's description of its API, which the scripted GitHub is held to.
.forges/installed: tests/forges/programs.txt
	@command -v micromamba >/dev/null || { echo "micromamba is needed, to install $$(xargs <$<) from conda-forge." >&2; exit 1; }
	@scripts/require npm
	rm -rf .forges
	micromamba create --quiet --yes --prefix $(CURDIR)/.forges --override-channels --channel conda-forge --file $<
	cd .forges && tar -xzf "$$(npm pack --silent @octokit/openapi@24.0.0)" --strip-components=2 package/generated/api.github.com.json
	@touch $@

.conda/actionlint/installed:
	micromamba create --quiet --yes --prefix $(CURDIR)/$(@D) --override-channels --channel conda-forge actionlint
	@touch $@

.conda/llama/model.gguf: tests/llama/convert.py | $(BIN)/uv
	micromamba create --quiet --yes --prefix $(CURDIR)/$(@D) --override-channels --channel conda-forge 'llama.cpp=*=cpu*'
	$(BIN)/uv run --quiet --no-project --python $(BIN)/python --script $< $@

.night/fetched: $(wildcard tests/night/pins/*) | $(BIN)/uv
	@scripts/require node npm
	$(BIN)/python -m tests.night.packages
	@touch $@

# Not `npm ci`, which refuses a lock file that lacks the agents' binaries for other platforms.
%/node_modules/installed: %/package-lock.json
	@scripts/require node npm
	npm install --prefix $* --include=dev --no-save --no-audit --no-fund
	@touch $@
