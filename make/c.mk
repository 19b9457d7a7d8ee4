.PHONY: header bench-c c-library c-stage install-c install-engine install-command lint-c format-c
.PHONY: c-server check-c check-c-programs check-c-server check-c-install

lint: lint-c
check: check-c
format: format-c
benchmarks: bench-c
install: install-c install-command

INSTALL_DIR = $(DESTDIR)$(patsubst ~/%,$(HOME)/%,$(PREFIX))
# Tests and benchmarks build against an installed copy, as users do.
C_DIR = $(TARGET)/c/$(PROFILE)
C_PREFIX = $(C_DIR)/prefix
C_WARNINGS := -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Werror
C_SANITIZERS := -g -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
C_LINK = -I$(C_PREFIX)/include -L$(C_PREFIX)/lib -Wl,-rpath,$(C_PREFIX)/lib -lfloodweir -pthread
C_HEADERS := $(wildcard include/*.h* include/floodweir/* ffi-c/tests/*.h ffi-c/tests/cpp/*.hpp)
C_TESTS = $(patsubst ffi-c/tests/%,$(C_DIR)/%.test,$(wildcard ffi-c/tests/c/*.c ffi-c/tests/cpp/*.cpp))
C_FORMATTED = git ls-files -z '*.c' '*.h' '*.cpp' '*.hpp' ':!include/floodweir.h'

header:
	FLOODWEIR_WRITE_HEADER=1 cargo test -p floodweir-c --test header

# Cargo skips link-time optimization if it also builds the rlib.
c-library:
	cargo rustc --locked --profile $(PROFILE) -p floodweir-c --lib --crate-type cdylib,staticlib

c-stage: c-library
	ffi-c/packaging/install.sh '$(OUT)' '$(C_PREFIX)'

install-c: c-library
	ffi-c/packaging/install.sh '$(OUT)' '$(INSTALL_DIR)'

install-engine:
	cargo rustc --locked --profile $(PROFILE) -p floodweir-c --lib --crate-type cdylib,staticlib --no-default-features
	ffi-c/packaging/install.sh '$(OUT)' '$(INSTALL_DIR)' floodweir-engine

install-command:
	cargo build --locked --profile $(PROFILE) -p floodweir-cli
	install -d '$(INSTALL_DIR)/bin'
	install -m 755 '$(OUT)/floodweir' '$(INSTALL_DIR)/bin'

lint-c:
	cargo clippy --locked -p floodweir-c --no-default-features -- -D warnings
	scripts/need clang-format
	$(C_FORMATTED) | xargs -0 clang-format --dry-run --Werror

format-c:
	scripts/need clang-format
	$(C_FORMATTED) | xargs -0 clang-format -i

$(C_DIR)/%.c.test: ffi-c/tests/%.c $(C_HEADERS) | c-stage
	mkdir -p $(@D)
	$(CC) -std=c11 -D_DEFAULT_SOURCE $(C_WARNINGS) $(C_SANITIZERS) $< -o $@ $(C_LINK)

$(C_DIR)/cpp/no_exceptions.cpp.test: C_SANITIZERS += -fno-exceptions
$(C_DIR)/%.cpp.test: ffi-c/tests/%.cpp $(C_HEADERS) | c-stage
	mkdir -p $(@D)
	$(CXX) -std=c++17 $(C_WARNINGS) $(C_SANITIZERS) $< -o $@ $(C_LINK)

c-server: export PKG_CONFIG_PATH := $(C_PREFIX)/lib/pkgconfig:$(PKG_CONFIG_PATH):$(CURDIR)/target/tools/libevent/lib/pkgconfig
c-server: c-stage
	scripts/need pkg-config
	pkg-config --exists libevent || scripts/need libevent
	$(MAKE) --always-make -C examples/c-server PROGRAM=$(C_DIR)/c-server \
		CFLAGS='$(C_WARNINGS) $(if $(filter dev,$(PROFILE)),$(C_SANITIZERS),-O2)'

check-c:
	scripts/need cmake curl jq pkg-config redis-server
	$(MAKE) PROFILE=dev check-c-programs check-c-server check-c-install

check-c-programs: $(C_TESTS)
	for test in $(C_TESTS); do ffi-c/tests/with-redis.sh $$test; done

check-c-server: c-server
	ffi-c/tests/with-redis.sh examples/c-server/test.sh $(C_DIR)/c-server

check-c-install:
	WARNINGS='$(C_WARNINGS)' ffi-c/tests/with-redis.sh ffi-c/tests/install/run.sh

$(C_DIR)/loops.so: bench/c/loops.c bench/c/loops.cpp $(C_HEADERS) | c-stage
	$(CC) -O2 -fPIC $(C_WARNINGS) -I$(C_PREFIX)/include -c bench/c/loops.c -o $@.o
	$(CXX) -std=c++17 -O2 -fPIC $(C_WARNINGS) -shared $@.o bench/c/loops.cpp -o $@ $(C_LINK)

bench-c: $(C_DIR)/loops.so
	FLOODWEIR_C_LOOPS=$< cargo run --locked --release -p floodweir-bench --features c --bin c -- $(FILTER)
