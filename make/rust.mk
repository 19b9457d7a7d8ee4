.PHONY: lint-rust lint-shell check-rust format-rust

lint: lint-rust lint-shell
check: check-rust
format: format-rust

lint-rust:
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets --all-features -- -D warnings
	RUSTDOCFLAGS='-D warnings' cargo doc --locked --workspace --all-features --no-deps --lib

lint-shell:
	scripts/need shellcheck
	git ls-files -z '*.sh' 'scripts/*' .ci/run | xargs -0 shellcheck

check-rust:
	cargo test --locked --workspace --all-features

format-rust:
	cargo fmt --all
