# rustup's folder is not on PATH until the next login.
export PATH := $(PATH):$(HOME)/.cargo/bin

BIN := $(or $(CARGO_TARGET_DIR),target)/release
REAL_CHAIN := $(wildcard ../shared/data/cardano/preview)

.PHONY: demo test bench build setup lint

# Generate a chain, load it into a private server, and query it.
demo: build
	@scripts/demo $(BIN)

test:
	@scripts/setup --tests
	cargo test --workspace --locked

# `make bench ARGS=--help` lists the options.
bench: build
	$(BIN)/chainsink-testkit bench $(if $(findstring --real,$(ARGS)),,$(addprefix --real ,$(REAL_CHAIN))) $(ARGS)

build: setup
	cargo build --release --locked -p chainsink -p chainsink-testkit

# Install PostgreSQL and a C compiler if they are missing.
setup:
	@scripts/setup

lint:
	@scripts/setup --lint
	cargo fmt --all --check
	shellcheck scripts/* .ci/run
	cargo clippy --workspace --all-targets --locked -- -D warnings
