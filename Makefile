# rustup's folder is not on PATH until the next login.
export PATH := $(PATH):$(HOME)/.cargo/bin

BIN := $(or $(CARGO_TARGET_DIR),target)/release
REAL_CHAIN := $(wildcard ../shared/data/cardano/preview)
HIVE_DATA := $(wildcard ../shared/data/hive)
HIVE_LOG := $(if $(HIVE_DATA),--hive-log $(HIVE_DATA)/split-block-log --hive-dictionaries $(HIVE_DATA)/zstd-dictionaries)
PAGE_SCRIPT := crates/cli/src/monitor/status.js
ESLINT_RULES := eqeqeq no-eval no-implied-eval no-shadow no-unreachable no-unused-vars no-var prefer-const

.PHONY: demo test test-quick bench build deb setup lint

# Generate a chain, load it into a private server, and query it.
demo: build
	@scripts/demo $(BIN)

test:
	@scripts/setup --tests
	@scripts/test

# The unit tests, and a few end-to-end ones for each chain.
test-quick:
	@scripts/setup --tests
	@scripts/test --quick

# `make bench ARGS=--help` lists the options.
bench: setup
	cargo build --release --locked -p chainsink -p chainsink-testkit -p chainsink-bench
	$(BIN)/chainsink-bench $(if $(findstring --real,$(ARGS)),,$(addprefix --real ,$(REAL_CHAIN))) \
		$(if $(findstring --hive-log ,$(subst =, ,$(ARGS))),,$(HIVE_LOG)) $(ARGS)

build: setup
	cargo build --release --locked -p chainsink -p chainsink-testkit

deb:
	@scripts/setup --deb
	cargo build --release --locked -p chainsink
	@scripts/deb $(BIN)

# Install PostgreSQL and a C compiler if they are missing.
setup:
	@scripts/setup

lint:
	@scripts/setup --lint
	cargo fmt --all --check
	shellcheck scripts/* packaging/debian/p* .ci/run
	npx --yes --package typescript@5 tsc --noEmit --allowJs --checkJs --strict --target es2022 $(PAGE_SCRIPT)
	npx --yes eslint@9 --no-config-lookup $(ESLINT_RULES:%=--rule '%: error') $(PAGE_SCRIPT)
	target/python/bin/ruff check --no-cache crates
	cargo clippy --workspace --all-targets --locked -- -D warnings
