.PHONY: bench-cli

benchmarks: bench-cli

bench-cli:
	cargo build --locked --release -p floodweir-cli
	cargo run --locked --release -p floodweir-bench --features replay --bin replay -- $(FILTER)
