# `make fuzz FUZZ_SECONDS=300 FUZZ='path limit'` needs a nightly toolchain and cargo-fuzz.
FUZZ_SECONDS ?= 60
FUZZ ?= $(basename $(notdir $(wildcard fuzz/fuzz_targets/*.rs)))

.PHONY: fuzz lint-fuzz format-fuzz

lint: lint-fuzz
format: format-fuzz

# The targets get the versions that the product has.
fuzz/Cargo.lock: Cargo.lock
	cp $< $@

# New inputs go to the first folder, which git ignores.
fuzz: fuzz/Cargo.lock
	@cargo +nightly fuzz --version >/dev/null 2>&1 || { \
	  echo 'Run `rustup toolchain install nightly` and `cargo install --locked cargo-fuzz` first.' >&2; exit 1; }
	for target in $(FUZZ); do \
	  mkdir -p fuzz/corpus/$$target; \
	  cargo +nightly fuzz run $(FUZZ_FLAGS) $$target fuzz/corpus/$$target fuzz/seeds/$$target -- \
	    -max_total_time=$(FUZZ_SECONDS) -max_len=4096 -timeout=20 -print_final_stats=1; \
	done

lint-fuzz: fuzz/Cargo.lock
	cargo fmt --manifest-path fuzz/Cargo.toml --check
	cargo clippy --manifest-path fuzz/Cargo.toml --target-dir $(TARGET) --no-default-features -- -D warnings

format-fuzz:
	cargo fmt --manifest-path fuzz/Cargo.toml
