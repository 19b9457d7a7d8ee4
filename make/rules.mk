.PHONY: bench-rules

bench: bench-rules

bench-rules:
	cargo run --locked --release -p floodweir-bench --features rules --bin rules -- $(FILTER)
