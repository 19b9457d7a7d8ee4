# Needs libevent, and Floodweir where pkg-config finds it (see docs/c.md).
PROGRAM ?= c-server
CFLAGS ?= -O2 -Wall -Wextra
PACKAGES := floodweir libevent
RPATHS = $(foreach package,$(PACKAGES),-Wl,-rpath,$(shell pkg-config --variable=libdir $(package)))

$(PROGRAM): $(wildcard *.c) server.h
	$(CC) $(CFLAGS) $(filter %.c,$^) -o $@ $(shell pkg-config --cflags --libs $(PACKAGES)) $(RPATHS)
