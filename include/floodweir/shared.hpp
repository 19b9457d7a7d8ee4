// Limits that hold across processes, on Redis. Include <floodweir.hpp> instead.
#ifndef FLOODWEIR_SHARED_HPP
#define FLOODWEIR_SHARED_HPP

#include "credentials.hpp"
#include "events.hpp"
#include "limiter.hpp"

namespace floodweir {

/// Who decided a shared call; floodweir_source describes each.
enum class Source {
    redis = FLOODWEIR_SOURCE_REDIS,
    known = FLOODWEIR_SOURCE_KNOWN,
    local = FLOODWEIR_SOURCE_LOCAL,
    failed_open = FLOODWEIR_SOURCE_FAILED_OPEN,
    failed_closed = FLOODWEIR_SOURCE_FAILED_CLOSED,
};

/// A shared limiter's decision, and who made it.
class [[nodiscard]] Answer : public detail::Figures<floodweir_answer> {
public:
    using Figures::Figures;
    [[nodiscard]] Source source() const noexcept { return static_cast<Source>(raw_.source); }
    [[nodiscard]] bool is_degraded_refusal() const noexcept {
        return floodweir_answer_is_degraded_refusal(&raw_);
    }
    [[nodiscard]] bool is_paused() const noexcept { return floodweir_answer_is_paused(&raw_); }

private:
    friend class SharedLimiter;
};

/// As Permit, for a shared limiter. Its permits are renewed in Redis until it is destroyed.
class [[nodiscard]] SharedPermit
    : public detail::Guard<floodweir_shared, floodweir_answer, floodweir_shared_release> {
public:
    using Guard::Guard;
    [[nodiscard]] Source source() const noexcept { return static_cast<Source>(raw_.source); }
};

enum class OnFailure {
    local = FLOODWEIR_ON_FAILURE_LOCAL,
    open = FLOODWEIR_ON_FAILURE_OPEN,
    closed = FLOODWEIR_ON_FAILURE_CLOSED,
};

/// floodweir_shared_options describes each field; 0 is the default.
struct SharedOptions {
    OnFailure on_failure = OnFailure::local;
    double local_share = 0;
    std::uint64_t max_keys = 0;
    /// Empty leaves it to the fleet.
    std::optional<bool> lease = std::nullopt;
};

/// Each method is the floodweir_shared_ function of its name. Those that return something block
/// while Redis answers, except hold and set_limit.
class SharedLimiter {
public:
    explicit SharedLimiter(floodweir_shared *owned) noexcept : limiter_(owned) {}

    Answer check(std::string_view key, std::uint64_t cost = 1) const {
        return ask(floodweir_shared_check, key, cost);
    }
    Answer check_anchored(std::string_view key, std::uint64_t cost, Anchor anchor) const {
        return ask(floodweir_shared_check_anchored, key, cost, anchor.get());
    }
    /// These three are as those of Limiter.
    SharedPermit acquire(std::string_view key, std::uint64_t permits = 1) const {
        return hold(check(key, permits));
    }
    SharedPermit hold(Answer &answer) const noexcept { return {get(), answer.raw_}; }
    SharedPermit hold(Answer &&answer) const noexcept { return hold(answer); }

    Answer peek(std::string_view key, std::uint64_t cost = 1) const {
        return ask(floodweir_shared_peek, key, cost);
    }
    Answer reserve(std::string_view key, std::uint64_t cost, Duration max_wait) const {
        return ask(floodweir_shared_reserve, key, cost, detail::nanos(max_wait));
    }
    void cancel(Answer &answer) const {
        detail::ok(floodweir_shared_cancel(get(), &answer.raw_.receipt, nullptr));
    }
    void release(Answer &answer) const {
        detail::ok(floodweir_shared_release(get(), &answer.raw_.receipt));
    }
    void refund(Answer &answer) const {
        detail::ok(floodweir_shared_refund(get(), &answer.raw_.receipt, nullptr));
    }
    void settle(Answer &answer, std::uint64_t actual_cost) const {
        detail::ok(floodweir_shared_settle(get(), &answer.raw_.receipt, actual_cost, nullptr));
    }
    [[nodiscard]] Usage usage(std::string_view key, Anchor anchor = {}) const {
        return detail::get_usage(floodweir_shared_usage, get(), key.data(), key.size(),
                                 anchor.get());
    }
    /// These three return whether Redis confirmed.
    [[nodiscard]] bool grant(std::string_view key, std::uint64_t amount, Anchor anchor = {}) const {
        return detail::get<bool>(floodweir_shared_grant, get(), key.data(), key.size(), amount,
                                 anchor.get());
    }
    bool pause(std::string_view key, Duration length) const {
        return detail::get<bool>(floodweir_shared_pause, get(), key.data(), key.size(),
                                 detail::nanos(length));
    }
    bool reset(std::string_view key) const {
        return detail::get<bool>(floodweir_shared_reset, get(), key.data(), key.size());
    }
    bool set_limit(const std::string &spelling) const {
        return detail::changed(floodweir_shared_set_limit(get(), detail::c_str(spelling)));
    }

    [[nodiscard]] floodweir_shared *get() const noexcept { return limiter_.get(); }

private:
    template <class Function, class... Rest>
    Answer ask(Function function, std::string_view key, Rest... rest) const {
        return Answer(
            detail::get<floodweir_answer>(function, get(), key.data(), key.size(), rest...));
    }

    detail::Owned<floodweir_shared, floodweir_shared_free> limiter_;
};

/// One part of an all-or-nothing shared check. It borrows the limiter and the key.
using SharedCharge = detail::ChargeOf<SharedLimiter, floodweir_shared_charge>;

/// A call on its way to Redis. Each method is the floodweir_pending_ function of its name.
class [[nodiscard]] Pending {
public:
    explicit Pending(floodweir_pending *owned) noexcept : pending_(owned) {}

    [[nodiscard]] bool is_ready() { return detail::get<bool>(floodweir_pending_is_ready, get()); }
    void watch(const Queue &queue, void *context) {
        detail::ok(floodweir_pending_watch(get(), queue.get(), context));
    }
    /// Blocks until the call is ready, and gives its answers, once.
    Decisions<std::vector<Answer>> wait() {
        std::vector<floodweir_answer> out(detail::get<std::size_t>(floodweir_pending_count, get()));
        auto index =
            detail::get<std::size_t>(floodweir_pending_wait, get(), out.data(), out.size());
        return {{out.begin(), out.end()}, detail::refuser(index, out.size())};
    }

    [[nodiscard]] floodweir_pending *get() noexcept { return pending_.get(); }

private:
    detail::Owned<floodweir_pending, floodweir_pending_free> pending_;
};

/// A connection to Redis. Each method is the floodweir_fleet_ function of its name.
class Fleet {
public:
    explicit Fleet(const std::string &url, const std::vector<Field> &settings = {})
        : fleet_(detail::get<floodweir_fleet *>(floodweir_fleet_new, detail::c_str(url),
                                                settings.data(), settings.size())) {}
    Fleet(const std::string &url, const std::vector<Field> &settings,
          const CredentialsProvider &credentials)
        : fleet_(detail::get<floodweir_fleet *>(floodweir_fleet_new_with_credentials,
                                                detail::c_str(url), settings.data(),
                                                settings.size(), credentials.get())) {}
    explicit Fleet(floodweir_fleet *owned) noexcept : fleet_(owned) {}

    /// `name` identifies the limiter's state in Redis.
    [[nodiscard]] SharedLimiter limiter(const std::string &name, const std::string &limit,
                                        const SharedOptions &options = {}) const {
        floodweir_lease lease = !options.lease   ? FLOODWEIR_LEASE_DEFAULT
                                : *options.lease ? FLOODWEIR_LEASE_ON
                                                 : FLOODWEIR_LEASE_OFF;
        floodweir_shared_options c_options{
            sizeof c_options, static_cast<std::size_t>(options.on_failure), options.local_share,
            options.max_keys, static_cast<std::uint64_t>(lease)};
        return SharedLimiter(detail::get<floodweir_shared *>(
            floodweir_shared_new, get(), detail::c_str(name), detail::c_str(limit), &c_options));
    }
    /// Starts to make all the charges or none. Never blocks.
    Pending check_all(const std::vector<SharedCharge> &charges) const {
        return send(floodweir_fleet_check_all, charges);
    }
    Pending peek_all(const std::vector<SharedCharge> &charges) const {
        return send(floodweir_fleet_peek_all, charges);
    }
    [[nodiscard]] bool wait_connected(Duration max_wait) const {
        return detail::get<bool>(floodweir_fleet_wait_connected, get(), detail::nanos(max_wait));
    }
    [[nodiscard]] floodweir_fleet_stats health() const {
        floodweir_fleet_stats stats{};
        detail::ok(floodweir_fleet_health(get(), &stats, sizeof stats));
        return stats;
    }
    /// Calls `visitor(const Event &)` for each start and end of an outage since the last call.
    template <class Visitor> void drain_events(Visitor visitor) const {
        detail::visit<Event>(visitor, floodweir_fleet_drain_events, get());
    }

    [[nodiscard]] floodweir_fleet *get() const noexcept { return fleet_.get(); }

private:
    template <class Function>
    Pending send(Function function, const std::vector<SharedCharge> &charges) const {
        return Pending(
            detail::get<floodweir_pending *>(function, get(), charges.data(), charges.size()));
    }

    detail::Owned<floodweir_fleet, floodweir_fleet_free> fleet_;
};

} // namespace floodweir

#endif
