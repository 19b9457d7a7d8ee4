// Loads a JNI library as a JVM does, with every symbol resolved, and calls it. There is no JVM for
// musl to do it.
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>

// These methods use the JVM's two pointers only to throw.
typedef uint64_t (*method)(void *env, void *type, uint64_t argument);

int main(int count, char **arguments) {
    void *library = count == 2 ? dlopen(arguments[1], RTLD_NOW) : NULL;
    method clock_new = library ? (method)dlsym(library, "Java_io_floodweir_Native_clockNew") : NULL;
    method clock_now =
        clock_new ? (method)dlsym(library, "Java_io_floodweir_Native_clockNow") : NULL;
    if (!clock_now) {
        fprintf(stderr, "%s\n", count == 2 ? dlerror() : "Usage: load LIBRARY");
        return 1;
    }
    return clock_now(NULL, NULL, clock_new(NULL, NULL, 42)) != 42;
}
