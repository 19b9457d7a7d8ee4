.PHONY: lint-docs lint-rust lint-shell check-rust check-loom soak-loom miri bench-engine format-rust

lint: lint-rust lint-shell lint-docs
check: check-rust check-loom
benchmarks: bench-engine
format: format-rust

lint-rust:
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets --all-features -- -D warnings
	RUSTDOCFLAGS='-D warnings' cargo doc --locked --workspace --all-features --no-deps --lib

lint-shell:
	scripts/need shellcheck
	git ls-files -z '*.sh' 'scripts/*' .ci/run | xargs -0 shellcheck

lint-docs:
	scripts/check-docs

check-rust:
	cargo test --locked --workspace --all-features

format-rust:
	cargo fmt --all

# Loom needs the whole crate built on its own atomics, so it gets a target folder of its own.
LOOM := RUSTFLAGS='--cfg floodweir_loom -C opt-level=1' CARGO_TARGET_DIR=$(TARGET)/loom
check-loom:
	$(LOOM) cargo clippy --locked -p floodweir --lib --profile test -- -D warnings
	$(LOOM) LOOM_MAX_PERMUTATIONS=40000 cargo test --locked -p floodweir --lib loom_tests

# Some of the races have too many interleavings for the usual round.
soak: soak-loom
soak-loom:
	$(LOOM) cargo test --locked -p floodweir --lib loom_tests

# Miri refuses parking_lot's futex call on Linux, so it runs the code for macOS, on any host.
miri:
	MIRIFLAGS=-Zmiri-permissive-provenance cargo +nightly miri test --locked --target aarch64-apple-darwin -p floodweir --test miri

bench-engine:
	cargo run --locked --release -p floodweir-bench --features engine --bin engine -- $(FILTER)
