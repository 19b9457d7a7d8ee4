.PHONY: redis-servers

check-rust: redis-servers

redis-servers:
	scripts/need redis-server valkey-server openssl
