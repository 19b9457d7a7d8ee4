.PHONY: bench-rules

benchmarks: bench-rules

bench-rules:
	cargo run --locked --release -p floodweir-bench --features rules --bin rules -- $(FILTER)
