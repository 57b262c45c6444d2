# Every target finds the site's Rust, MPI, PETSc and HDF5, or installs what is missing: see docs/install.md.

CARGO_TARGET_DIR ?= target
PREFIX ?= $(HOME)/.local
export CARGO_TARGET_DIR

WITH_STACK := scripts/with-stack
BIN := $(CARGO_TARGET_DIR)/release
# One set of flags for the build and the tests, so that nothing is compiled twice.
EVERYTHING := --release --locked --workspace

.PHONY: build demo test test-second-tier test-long test-mpich test-mpich-short test-build bench install dist

build:
	$(WITH_STACK) cargo build --release --locked -p shakedown

demo: build
	$(WITH_STACK) $(BIN)/shakedown sweep --ranks 1..8

test-build:
	scripts/install-test-tools
	$(WITH_STACK) cargo build $(EVERYTHING) --bins --tests

test: test-build
	$(WITH_STACK) cargo test $(EVERYTHING) --no-fail-fast

# Those of the tests marked #[ignore] that are short, in their quick size.
SECOND_TIER := audit:: blame::a_fault blame::an_overrun replay:: sweep::recorder:: released:: \
	accept::site::hpl accept::site::memory

test-second-tier: test-build
	$(WITH_STACK) cargo test $(EVERYTHING) --test e2e -- --ignored $(SECOND_TIER)

test-long: test-build
	THOROUGH=1 $(WITH_STACK) cargo test $(EVERYTHING) --no-fail-fast -- --ignored --test-threads 1

# In the usual build folder, so that only the crates that link MPI are compiled again.
test-mpich-short:
	SHAKEDOWN_STACK=mpich $(WITH_STACK) cargo build $(EVERYTHING) --bins --test e2e
	SHAKEDOWN_STACK=mpich $(WITH_STACK) cargo test $(EVERYTHING) --test e2e -- comm:: doctor:: replay:: sweep::faults::

test-mpich:
	SHAKEDOWN_STACK=mpich $(MAKE) test CARGO_TARGET_DIR=$(CARGO_TARGET_DIR)/mpich

bench: build
	$(WITH_STACK) bench/run.sh

install: build
	scripts/stage "$(BIN)" "$(DESTDIR)$(PREFIX)"

dist: build
	scripts/dist "$(BIN)" dist
