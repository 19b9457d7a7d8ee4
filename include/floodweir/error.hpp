// Errors, with and without exceptions. Include <floodweir.hpp> instead.
//
// A failed call throws Error, which `attempt` turns into a value. Where exceptions are off,
// `attempt` still does. Outside it, a failed reload, set_limit, save or Limiter::grant leaves its
// object as it was, prints the cause and returns false; any other failure prints it and aborts.
#ifndef FLOODWEIR_ERROR_HPP
#define FLOODWEIR_ERROR_HPP

#include <cstdio>
#include <cstdlib>
#include <optional>
#include <stdexcept>
#include <type_traits>
#include <utility>
#include <variant>

#include "../floodweir.h"

#if defined(__cpp_exceptions) || defined(_CPPUNWIND)
#define FLOODWEIR_HAS_EXCEPTIONS 1
#else
#define FLOODWEIR_HAS_EXCEPTIONS 0
#endif

namespace floodweir {

/// A call that failed. what() says what to change.
class Error : public std::runtime_error {
public:
    Error(floodweir_result code, const char *message) : std::runtime_error(message), code_(code) {}
    [[nodiscard]] floodweir_result code() const noexcept { return code_; }

private:
    floodweir_result code_;
};

/// What `attempt` gives: the value or the error. It is true when the call worked.
template <class T> struct [[nodiscard]] Result {
    std::optional<T> value;
    std::optional<Error> error;

    explicit operator bool() const noexcept { return !error; }
};

namespace detail {

#if FLOODWEIR_HAS_EXCEPTIONS
[[noreturn]] inline void raise(floodweir_result code, const char *message, bool = true) {
    throw Error(code, message);
}
#else
/// Where this thread's innermost `attempt` wants its first error.
inline thread_local std::optional<Error> *attempted = nullptr;

/// If this returns, the failed call gives zeros or a null object, on which every call fails too.
inline void raise(floodweir_result code, const char *message, bool is_fatal = true) {
    if (!attempted) {
        std::fprintf(stderr, "floodweir: %s: %s\n", floodweir_result_message(code), message);
        if (is_fatal)
            std::abort();
    } else if (!*attempted) {
        attempted->emplace(code, message);
    }
}
#endif

inline bool ok(floodweir_result result) {
    if (result != FLOODWEIR_OK)
        raise(result, floodweir_last_error());
    return result == FLOODWEIR_OK;
}

/// For a change whose failure leaves its object working as before.
inline bool changed(floodweir_result result) {
    if (result != FLOODWEIR_OK)
        raise(result, floodweir_last_error(), false);
    return result == FLOODWEIR_OK;
}

template <class Call> auto value_of(Call &call) {
    if constexpr (std::is_void_v<decltype(call())>)
        return call(), std::monostate();
    else
        return call();
}

} // namespace detail

/// Runs `call`, and gives its value or its Error: `attempt([&] { return Rules::from_file(path);
/// })`. Put only one call of the library in it, as without exceptions it runs on after a failure.
template <class Call> auto attempt(Call call) {
    Result<decltype(detail::value_of(call))> result;
#if FLOODWEIR_HAS_EXCEPTIONS
    try {
        result.value.emplace(detail::value_of(call));
    } catch (const Error &error) {
        result.error = error;
    }
#else
    auto *outer = std::exchange(detail::attempted, &result.error);
    result.value.emplace(detail::value_of(call));
    if (result.error)
        result.value.reset();
    detail::attempted = outer;
#endif
    return result;
}

} // namespace floodweir

#endif
