.PHONY: bench-rules soak-rules

benchmarks: bench-rules
soak: soak-rules

soak-rules: redis-servers
	cargo test --locked --release -p floodweir-rules --test scale -- --ignored --test-threads 1

bench-rules:
	cargo run --locked --release -p floodweir-bench --features rules --bin rules -- $(FILTER)
