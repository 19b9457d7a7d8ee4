// Errors, ownership, clocks and decisions. Include <floodweir.hpp> instead.
#ifndef FLOODWEIR_BASE_HPP
#define FLOODWEIR_BASE_HPP

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>

#include "../floodweir.h"

namespace floodweir {

using Duration = std::chrono::nanoseconds;

/// A mistake by the caller. what() says what to change.
class Error : public std::runtime_error {
public:
    Error(floodweir_result code, const char *message) : std::runtime_error(message), code_(code) {}
    [[nodiscard]] floodweir_result code() const noexcept { return code_; }

private:
    floodweir_result code_;
};

namespace detail {

[[noreturn]] inline void raise(floodweir_result code, const char *message) {
#if defined(__cpp_exceptions) || defined(_CPPUNWIND)
    throw Error(code, message);
#else
    std::fprintf(stderr, "floodweir: %s: %s\n", floodweir_result_message(code), message);
    std::abort();
#endif
}

inline void ok(floodweir_result result) {
    if (result != FLOODWEIR_OK)
        raise(result, floodweir_last_error());
}

/// Calls a C function, and returns what it writes to its last argument.
template <class Output, class Function, class... Inputs>
Output get(Function function, Inputs... inputs) {
    Output output;
    ok(function(inputs..., &output));
    return output;
}

template <class T, void (*release)(T *)> struct Deleter {
    void operator()(T *owned) const noexcept { release(owned); }
};

template <class T, void (*release)(T *)> using Owned = std::unique_ptr<T, Deleter<T, release>>;

template <class Function, class... Inputs>
std::string get_string(Function function, Inputs... inputs) {
    return Owned<char, floodweir_string_free>(get<char *>(function, inputs...)).get();
}

/// C would stop reading at a NUL, and take "5/s\0 burst 1" for another limit.
inline const char *c_str(const std::string &text) {
    if (text.find('\0') != std::string::npos)
        raise(FLOODWEIR_INVALID_ARGUMENT, "a limit, name or path contains a NUL character");
    return text.c_str();
}

/// A deadline that has passed leaves no time to wait.
inline std::uint64_t nanos(Duration duration) noexcept {
    return duration.count() < 0 ? 0 : static_cast<std::uint64_t>(duration.count());
}

inline Duration duration(std::uint64_t ns) noexcept {
    return Duration(ns > INT64_MAX ? INT64_MAX : static_cast<std::int64_t>(ns));
}

} // namespace detail

/// A clock that moves only when told to, for tests. Times count from the Unix epoch.
class ManualClock {
public:
    explicit ManualClock(Duration since_epoch = {})
        : clock_(floodweir_clock_new(detail::nanos(since_epoch))) {}

    void set(Duration since_epoch) const {
        detail::ok(floodweir_clock_set(get(), detail::nanos(since_epoch)));
    }
    void advance(Duration by) const {
        detail::ok(floodweir_clock_advance(get(), detail::nanos(by)));
    }
    [[nodiscard]] Duration now() const {
        return detail::duration(detail::get<std::uint64_t>(floodweir_clock_now, get()));
    }
    [[nodiscard]] floodweir_clock *get() const noexcept { return clock_.get(); }

private:
    detail::Owned<floodweir_clock, floodweir_clock_free> clock_;
};

enum class Outcome {
    allowed = FLOODWEIR_ALLOWED,
    denied = FLOODWEIR_DENIED,
    /// The cost is above the capacity, so waiting cannot help.
    too_costly = FLOODWEIR_TOO_COSTLY,
};

namespace detail {

/// What a local decision and a shared one have in common.
template <class Raw> class Figures {
public:
    explicit Figures(const Raw &raw) noexcept : raw_(raw) {}

    explicit operator bool() const noexcept { return allowed(); }
    [[nodiscard]] bool allowed() const noexcept { return outcome() == Outcome::allowed; }
    [[nodiscard]] Outcome outcome() const noexcept { return static_cast<Outcome>(raw_.outcome); }
    /// The largest cost that would pass right after this call.
    [[nodiscard]] std::uint64_t remaining() const noexcept { return raw_.remaining; }
    /// When denied, the shortest wait after which the same call passes.
    [[nodiscard]] std::optional<Duration> retry_after() const noexcept {
        if (outcome() != Outcome::denied)
            return std::nullopt;
        return detail::duration(raw_.retry_after_ns);
    }
    /// The wait until the whole capacity is available again.
    [[nodiscard]] Duration reset_after() const noexcept {
        return detail::duration(raw_.reset_after_ns);
    }
    /// How long to hold an allowed call: zero but for a leaky bucket or a reserved turn.
    [[nodiscard]] Duration delay() const noexcept { return detail::duration(raw_.delay_ns); }

protected:
    Raw raw_;
};

} // namespace detail

/// The answer to one call. It is true when allowed, and carries the receipt for a refund.
class [[nodiscard]] Decision : public detail::Figures<floodweir_decision> {
public:
    using Figures::Figures;

private:
    friend class Limiter;
};

} // namespace floodweir

#endif
