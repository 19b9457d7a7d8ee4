// Ownership, clocks and decisions. Include <floodweir.hpp> instead.
#ifndef FLOODWEIR_BASE_HPP
#define FLOODWEIR_BASE_HPP

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "error.hpp"

namespace floodweir {

using Duration = std::chrono::nanoseconds;

namespace detail {

/// Calls a C function, and returns what it writes to its last argument.
template <class Output, class Function, class... Inputs>
Output get(Function function, Inputs... inputs) {
    Output output;
    if (!ok(function(inputs..., &output)))
        output = {};
    return output;
}

template <class T, void (*release)(T *)> struct Deleter {
    void operator()(T *owned) const noexcept { release(owned); }
};

template <class T, void (*release)(T *)> using Owned = std::unique_ptr<T, Deleter<T, release>>;

inline std::string take_string(char *text) {
    Owned<char, floodweir_string_free> owned(text);
    return text ? text : "";
}

template <class Function, class... Inputs>
std::string get_string(Function function, Inputs... inputs) {
    return take_string(get<char *>(function, inputs...));
}

/// C would stop reading at a NUL, and take "5/s\0 burst 1" for another limit.
inline const char *c_str(const std::string &text) {
    if (text.find('\0') == std::string::npos)
        return text.c_str();
    raise(FLOODWEIR_INVALID_ARGUMENT, "a limit, name or path contains a NUL character");
    return nullptr;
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
    /// Sets the wall clock, as an operator would. No time passes.
    void set_wall(Duration since_epoch) const {
        detail::ok(floodweir_clock_set_wall(get(), detail::nanos(since_epoch)));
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

/// A customer's billing date. The default is none, which leaves the limit's own dates.
class Anchor {
public:
    Anchor() noexcept = default;
    /// "2027-01-31", or RFC 9557 as in "2027-01-31T09:00[Asia/Seoul]".
    explicit Anchor(const std::string &date)
        : anchor_(detail::get<floodweir_anchor>(floodweir_anchor_parse, detail::c_str(date))) {}

    [[nodiscard]] const floodweir_anchor *get() const noexcept { return &anchor_; }

private:
    floodweir_anchor anchor_{};
};

/// Where a key stands with a limit; floodweir_usage describes each field.
struct Usage {
    std::uint64_t used, granted, remaining;
    /// Since the Unix epoch.
    Duration resets_at;
    bool degraded;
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
    /// How long to hold an allowed call: zero but for a leaky bucket or a reservation.
    [[nodiscard]] Duration delay() const noexcept { return detail::duration(raw_.delay_ns); }

protected:
    Raw raw_;
};

/// A decision that releases its permits when it is destroyed.
template <class Handle, class Raw, auto release_permits> class Guard : public Figures<Raw> {
public:
    /// Takes the receipt out of `raw`.
    Guard(const Handle *limiter, Raw &raw) noexcept : Figures<Raw>(raw), limiter_(limiter) {
        if (this->allowed())
            raw.receipt = {};
    }
    Guard(Guard &&other) noexcept
        : Figures<Raw>(std::exchange(other.raw_, {})),
          limiter_(std::exchange(other.limiter_, nullptr)) {}
    Guard &operator=(Guard &&other) noexcept {
        Guard taken(std::move(other));
        std::swap(this->raw_, taken.raw_);
        std::swap(limiter_, taken.limiter_);
        return *this;
    }
    ~Guard() { release(); }

    /// Releases the permits early. A second call does nothing.
    void release() noexcept {
        if (limiter_)
            (void)release_permits(std::exchange(limiter_, nullptr), &this->raw_.receipt);
    }

private:
    const Handle *limiter_;
};

template <class Function, class... Inputs> Usage get_usage(Function function, Inputs... inputs) {
    floodweir_usage raw{};
    ok(function(inputs..., &raw, sizeof raw));
    return {raw.used, raw.granted, raw.remaining, duration(raw.resets_at_ns), raw.degraded != 0};
}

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
