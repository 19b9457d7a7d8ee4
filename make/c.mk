.PHONY: header c-library c-stage install-c install-command lint-c format-c
.PHONY: check-c check-c-programs check-c-install

lint: lint-c
check: check-c
format: format-c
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

c-library:
	cargo build --locked --profile $(PROFILE) -p floodweir-c

c-stage: c-library
	ffi-c/packaging/install.sh '$(OUT)' '$(C_PREFIX)'

install-c: c-library
	ffi-c/packaging/install.sh '$(OUT)' '$(INSTALL_DIR)'

install-command:

lint-c:
	scripts/need clang-format
	$(C_FORMATTED) | xargs -0 clang-format --dry-run --Werror

format-c:
	scripts/need clang-format
	$(C_FORMATTED) | xargs -0 clang-format -i

$(C_DIR)/%.c.test: ffi-c/tests/%.c $(C_HEADERS) | c-stage
	mkdir -p $(@D)
	$(CC) -std=c11 -D_DEFAULT_SOURCE $(C_WARNINGS) $(C_SANITIZERS) $< -o $@ $(C_LINK)

$(C_DIR)/%.cpp.test: ffi-c/tests/%.cpp $(C_HEADERS) | c-stage
	mkdir -p $(@D)
	$(CXX) -std=c++17 $(C_WARNINGS) $(C_SANITIZERS) $< -o $@ $(C_LINK)

check-c:
	$(MAKE) PROFILE=dev check-c-programs check-c-install

check-c-programs: $(C_TESTS)
	for test in $(C_TESTS); do $$test; done

check-c-install:
	scripts/need cmake pkg-config
	WARNINGS='$(C_WARNINGS)' ffi-c/tests/install/run.sh
