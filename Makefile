# Each area hooks its own steps into these targets from make/*.mk.
SHELL := bash
.SHELLFLAGS := -eu -o pipefail -c
.DEFAULT_GOAL := help
.NOTPARALLEL:

PREFIX ?= /usr/local
# The cargo profile of what install, jars and demo build.
PROFILE ?= release
TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))
OUT = $(TARGET)/$(if $(filter dev,$(PROFILE)),debug,$(PROFILE))
MVN := mvn --batch-mode --no-transfer-progress
export PATH := $(PATH):$(CURDIR)/target/tools/bin

.PHONY: help demo test lint check format bench benchmarks install jars

help:
	@echo 'make demo                 start the example service, and show 200 and then 429'
	@echo 'make test                 every linter (make lint) and test (make check)'
	@echo 'make format               format the code of every language'
	@echo 'make bench                every benchmark, beside its peers'
	@echo 'make soak, make fuzz      the long tests, which make test leaves out'
	@echo 'make install PREFIX=DIR   the C library, its headers and the floodweir command'
	@echo 'make install-engine       a smaller C library, without the rules and Redis'
	@echo 'make jars                 the jars, into the local Maven repository'
	@echo 'make jars-linux           the same, with the libraries for glibc and musl on x86-64 and arm64'
	@echo 'make release              the signed jars and tested crates, ready to upload'

test: lint check

bench:
	mkdir -p $(TARGET)
	$(MAKE) --silent benchmarks | tee $(TARGET)/bench.md
	scripts/bench-summary $(TARGET)/bench.md $(TARGET)/bench.svg

include $(sort $(wildcard make/*.mk))
