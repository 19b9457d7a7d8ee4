.PHONY: lint-lua format-lua redis-servers check-fleet check-fleet-nodes soak-redis-timing bench-redis

lint: lint-lua
format: format-lua
check: check-fleet
check-rust: redis-servers
benchmarks: bench-redis
soak: soak-redis-timing

STYLUA := stylua --config-path redis/stylua.toml redis/src/lua

# The script's files share their locals, so they are linted joined, in the order that wire/encode.rs gives.
lint-lua:
	scripts/need stylua selene
	$(STYLUA) --check
	cd redis && grep -o 'lua/[a-z0-9_]*\.lua' src/wire/encode.rs | sed 's|^|src/|' | xargs cat | selene - src/lua/nodes.lua

format-lua:
	scripts/need stylua
	$(STYLUA)

redis-servers:
	scripts/need redis-server valkey-server openssl

check-fleet:
	$(MAKE) PROFILE=dev check-fleet-nodes

FLEET_DIR = $(TARGET)/fleet

check-fleet-nodes: redis-servers c-stage jni-dev
	mkdir -p $(FLEET_DIR)
	$(CC) -std=c11 -D_DEFAULT_SOURCE $(C_WARNINGS) tests/fleet/node.c -o $(FLEET_DIR)/node $(C_LINK)
	$(REACTOR) --quiet -Pbench --projects :floodweir-fleet-node --also-make compile
	FLEET_C_NODE=$(FLEET_DIR)/node \
	  FLEET_CLASS_PATH=$(CURDIR)/tests/fleet/target/classes:$(CURDIR)/java/floodweir/target/classes \
	  cargo test --locked -p floodweir-fleet-test -- --ignored

soak-redis-timing: redis-servers
	cargo test --locked -p floodweir-redis --test timing -- --ignored --test-threads 1

bench-redis: bench-java-build
	scripts/need redis-server
	java -cp 'bench/java/redis/target/classes:bench/java/redis/target/lib/*' io.floodweir.bench.redis.Main $(FILTER)
	cargo run --locked --release -p floodweir-bench --features redis --bin redis -- $(FILTER)
