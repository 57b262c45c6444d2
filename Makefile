# Every target finds the site's Rust, MPI, PETSc and HDF5, or installs what is missing: see docs/install.md.

CARGO_TARGET_DIR ?= target
PREFIX ?= $(HOME)/.local
export CARGO_TARGET_DIR

WITH_STACK := scripts/with-stack
BIN := $(CARGO_TARGET_DIR)/release
# One set of flags for the build and the tests, so that nothing is compiled twice.
EVERYTHING := --release --locked --workspace

.PHONY: build demo test test-long test-mpich test-build bench install dist

build:
	$(WITH_STACK) cargo build --release --locked -p shakedown

demo: build
	$(WITH_STACK) $(BIN)/shakedown sweep --ranks 1..8

test-build:
	scripts/install-test-tools
	$(WITH_STACK) cargo build $(EVERYTHING) --bins --tests

test: test-build
	$(WITH_STACK) cargo test $(EVERYTHING) --no-fail-fast

test-long: test-build
	$(WITH_STACK) cargo test $(EVERYTHING) --no-fail-fast -- --ignored --test-threads 1

test-mpich:
	SHAKEDOWN_STACK=mpich $(MAKE) test CARGO_TARGET_DIR=$(CARGO_TARGET_DIR)/mpich

bench: build
	$(WITH_STACK) bench/run.sh

install: build
	scripts/stage "$(BIN)" "$(DESTDIR)$(PREFIX)"

dist: build
	scripts/dist "$(BIN)" dist
