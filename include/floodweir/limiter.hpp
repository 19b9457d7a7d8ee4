// The limiter in this process. Include <floodweir.hpp> instead.
#ifndef FLOODWEIR_LIMITER_HPP
#define FLOODWEIR_LIMITER_HPP

#include <array>
#include <string_view>
#include <utility>
#include <vector>

#include "events.hpp"
#include "many.hpp"

namespace floodweir {

enum class OnFull { evict = FLOODWEIR_ON_FULL_EVICT, refuse = FLOODWEIR_ON_FULL_REFUSE };

/// A limiter's settings; floodweir_options describes each.
class Options {
public:
    Options() { detail::ok(floodweir_options_init(&options_, sizeof options_)); }

    Options &max_keys(std::uint64_t keys) noexcept {
        options_.max_keys = keys;
        return *this;
    }
    Options &max_bytes(std::uint64_t bytes) noexcept {
        options_.max_bytes = bytes;
        return *this;
    }
    Options &on_full(OnFull policy) noexcept {
        options_.on_full = static_cast<std::uint64_t>(policy);
        return *this;
    }
    /// The clock must live until the limiter has been made.
    Options &clock(const ManualClock &manual) noexcept {
        options_.clock = manual.get();
        return *this;
    }
    Options &clock(ManualClock &&) = delete;

    [[nodiscard]] const floodweir_options *get() const noexcept { return &options_; }

private:
    floodweir_options options_;
};

using Stats = floodweir_stats;

struct KeyCount {
    std::string key;
    std::uint64_t count;
    /// Since the Unix epoch.
    Duration last_seen{};
};

/// The answer of Limiter::reserve; floodweir_turn_kind says what to do with each kind.
struct [[nodiscard]] Turn {
    enum class Kind {
        granted = FLOODWEIR_TURN_GRANTED,
        retry = FLOODWEIR_TURN_RETRY,
        refused = FLOODWEIR_TURN_REFUSED,
    };
    Kind kind;
    Decision decision;
};

/// A decision that holds its permits until it is destroyed. It is true when allowed. It is
/// move-only, and its limiter must outlive it.
class [[nodiscard]] Permit
    : public detail::Guard<floodweir_limiter, floodweir_decision, floodweir_limiter_release> {
public:
    using Guard::Guard;
};

/// A call that waits, for event loops. Each method is the floodweir_wait_ function of its name.
class [[nodiscard]] Wait {
public:
    explicit Wait(floodweir_wait *owned) noexcept : wait_(owned) {}

    Progress poll() {
        return detail::progress(detail::get<floodweir_progress>(floodweir_wait_poll, get()));
    }
    void watch(const Queue &queue, void *context) {
        detail::ok(floodweir_wait_watch(get(), queue.get(), context));
    }
    void resume() { detail::ok(floodweir_wait_resume(get())); }
    /// Once, when it is done.
    Decision decision() {
        return Decision(detail::get<floodweir_decision>(floodweir_wait_decision, get()));
    }

    [[nodiscard]] floodweir_wait *get() noexcept { return wait_.get(); }

private:
    detail::Owned<floodweir_wait, floodweir_wait_free> wait_;
};

/// One limit, applied to each key apart. Each method is the floodweir_limiter_ function of its
/// name.
class Limiter {
public:
    /// `limit` is such as "100/s burst 200" or "sliding-log 5/15m".
    explicit Limiter(const std::string &limit, const Options &options = {})
        : limiter_(detail::get<floodweir_limiter *>(floodweir_limiter_new, detail::c_str(limit),
                                                    options.get())) {}
    /// Takes over a limiter made in C.
    explicit Limiter(floodweir_limiter *owned) noexcept : limiter_(owned) {}
    /// A limiter with the keys that `save` wrote, or with none if there is no file.
    [[nodiscard]] static Limiter load(const std::string &limit, const std::string &path,
                                      const Options &options = {}) {
        return Limiter(detail::get<floodweir_limiter *>(
            floodweir_limiter_load, detail::c_str(limit), options.get(), detail::c_str(path)));
    }

    Decision check(std::string_view key, std::uint64_t cost = 1) const {
        return decide(floodweir_limiter_check, key, cost);
    }
    Decision check_anchored(std::string_view key, std::uint64_t cost, Anchor anchor) const {
        return decide(floodweir_limiter_check_anchored, key, cost, anchor.get());
    }
    /// Takes permits of a `concurrent` limit, if they are free. Any other limit stays charged.
    Permit acquire(std::string_view key, std::uint64_t permits = 1) const {
        return hold(check(key, permits));
    }
    /// The guard for one of this limiter's decisions, such as that of `wait`. It uses up the
    /// receipt.
    Permit hold(Decision &decision) const noexcept { return {get(), decision.raw_}; }
    Permit hold(Decision &&decision) const noexcept { return hold(decision); }
    /// Quicker than check, but not for a leaky bucket or `concurrent`: it gives no delay or
    /// receipt.
    [[nodiscard]] bool try_acquire(std::string_view key, std::uint64_t cost = 1) const {
        return detail::get<bool>(floodweir_limiter_try_acquire, get(), key.data(), key.size(),
                                 cost);
    }
    /// Decides many calls, in order and each by itself. `keys` is any container of strings or
    /// views. `costs`, if it is given, has one for each key.
    template <class Keys = detail::KeyList>
    [[nodiscard]] std::vector<Decision> check_many(const Keys &keys) const {
        return detail::ManyKeys(keys, nullptr).check(get());
    }
    template <class Keys = detail::KeyList>
    [[nodiscard]] std::vector<Decision> check_many(const Keys &keys, const Costs &costs) const {
        return detail::ManyKeys(keys, &costs).check(get());
    }
    /// Quicker than check_many, with the limits of try_acquire.
    template <class Keys = detail::KeyList>
    [[nodiscard]] std::vector<bool> try_acquire_many(const Keys &keys) const {
        return detail::ManyKeys(keys, nullptr).try_acquire(get());
    }
    template <class Keys = detail::KeyList>
    [[nodiscard]] std::vector<bool> try_acquire_many(const Keys &keys, const Costs &costs) const {
        return detail::ManyKeys(keys, &costs).try_acquire(get());
    }
    Decision peek(std::string_view key, std::uint64_t cost = 1) const {
        return decide(floodweir_limiter_peek, key, cost);
    }
    /// Blocks until the call may go ahead, or refuses at once if that is past `max_wait`.
    Decision wait(std::string_view key, std::uint64_t cost, Duration max_wait) const {
        return decide(floodweir_limiter_wait, key, cost, detail::nanos(max_wait));
    }
    /// As wait, but never blocks.
    Wait begin_wait(std::string_view key, std::uint64_t cost, Duration max_wait) const {
        return Wait(detail::get<floodweir_wait *>(floodweir_limiter_begin_wait, get(), key.data(),
                                                  key.size(), cost, detail::nanos(max_wait)));
    }
    /// Asks for a reservation, and leaves the sleeping to the caller.
    Turn reserve(std::string_view key, std::uint64_t cost, Duration max_wait) const {
        auto turn = detail::get<floodweir_turn>(floodweir_limiter_reserve, get(), key.data(),
                                                key.size(), cost, detail::nanos(max_wait));
        return {static_cast<Turn::Kind>(turn.kind), Decision(turn.decision)};
    }

    /// These four use up the decision's receipt, so a second call on it does nothing.
    void refund(Decision &decision) const {
        detail::ok(floodweir_limiter_refund(get(), &decision.raw_.receipt));
    }
    void settle(Decision &decision, std::uint64_t actual_cost) const {
        detail::ok(floodweir_limiter_settle(get(), &decision.raw_.receipt, actual_cost));
    }
    void release(Decision &decision) const {
        detail::ok(floodweir_limiter_release(get(), &decision.raw_.receipt));
    }
    void cancel(Decision &decision) const {
        detail::ok(floodweir_limiter_cancel(get(), &decision.raw_.receipt));
    }

    [[nodiscard]] Usage usage(std::string_view key, Anchor anchor = {}) const {
        return detail::get_usage(floodweir_limiter_usage, get(), key.data(), key.size(),
                                 anchor.get());
    }
    bool grant(std::string_view key, std::uint64_t amount, Anchor anchor = {}) const {
        return detail::changed(
            floodweir_limiter_grant(get(), key.data(), key.size(), amount, anchor.get()));
    }
    void pause(std::string_view key, Duration length) const {
        detail::ok(floodweir_limiter_pause(get(), key.data(), key.size(), detail::nanos(length)));
    }
    [[nodiscard]] Duration paused_for(std::string_view key) const {
        return detail::duration(detail::get<std::uint64_t>(floodweir_limiter_paused_for, get(),
                                                           key.data(), key.size()));
    }
    bool save(const std::string &path) const {
        return detail::changed(floodweir_limiter_save(get(), detail::c_str(path)));
    }

    void reset(std::string_view key) const {
        detail::ok(floodweir_limiter_reset(get(), key.data(), key.size()));
    }
    void set_state(std::string_view key, std::uint64_t remaining, Duration reset_after) const {
        detail::ok(floodweir_limiter_set_state(get(), key.data(), key.size(), remaining,
                                               detail::nanos(reset_after)));
    }
    bool set_limit(const std::string &spelling) const {
        return detail::changed(floodweir_limiter_set_limit(get(), detail::c_str(spelling)));
    }
    void set_scale(double factor) const { detail::ok(floodweir_limiter_set_scale(get(), factor)); }

    [[nodiscard]] std::string limit() const {
        return detail::get_string(floodweir_limiter_limit, get());
    }
    [[nodiscard]] std::uint64_t capacity() const {
        return detail::get<std::uint64_t>(floodweir_limiter_capacity, get());
    }
    [[nodiscard]] double scale() const {
        return detail::get<double>(floodweir_limiter_scale, get());
    }
    [[nodiscard]] Stats stats() const {
        Stats counters{};
        detail::ok(floodweir_limiter_stats(get(), &counters, sizeof counters));
        return counters;
    }
    [[nodiscard]] std::vector<KeyCount> most_denied() const {
        std::vector<KeyCount> keys;
        auto add = [&](const floodweir_denied_key &one) {
            keys.push_back({std::string(detail::view(one.key)), one.count,
                            detail::duration(one.last_seen_ns)});
        };
        detail::visit<floodweir_denied_key>(add, floodweir_limiter_visit_most_denied, get());
        return keys;
    }

    [[nodiscard]] floodweir_limiter *get() const noexcept { return limiter_.get(); }

private:
    template <class Function, class... Inputs>
    Decision decide(Function function, std::string_view key, Inputs... inputs) const {
        return Decision(
            detail::get<floodweir_decision>(function, get(), key.data(), key.size(), inputs...));
    }

    detail::Owned<floodweir_limiter, floodweir_limiter_free> limiter_;
};

/// A decision for each charge. It is true when all passed.
template <class List> struct [[nodiscard]] Decisions {
    List decisions;
    /// The index of the refusal with the longest wait.
    std::optional<std::size_t> refused_by;

    explicit operator bool() const noexcept { return !refused_by; }
};

namespace detail {

/// Adds only a constructor, so an array of these is handed to C as it is.
template <class Owner, class Raw> struct ChargeOf : Raw {
    ChargeOf(const Owner &owner, std::string_view name, std::uint64_t amount = 1,
             Duration max_wait = {}) noexcept
        : Raw{owner.get(), name.data(), name.size(), amount, nanos(max_wait)} {}
};

inline std::optional<std::size_t> refuser(std::size_t index, std::size_t count) noexcept {
    return index == count ? std::nullopt : std::optional(index);
}

template <class Function, std::size_t... I>
auto decide_array(Function function, const floodweir_charge *charges, std::index_sequence<I...>) {
    constexpr std::size_t count = sizeof...(I);
    floodweir_decision out[count]{};
    auto index = get<std::size_t>(function, charges, count, out);
    return Decisions<std::array<Decision, count>>{{Decision(out[I])...}, refuser(index, count)};
}

template <class Function>
auto decide_vector(Function function, const floodweir_charge *charges, std::size_t count) {
    std::vector<floodweir_decision> out(count);
    auto index = get<std::size_t>(function, charges, count, out.data());
    return Decisions<std::vector<Decision>>{{out.begin(), out.end()}, refuser(index, count)};
}

} // namespace detail

/// One part of an all-or-nothing check: {limiter, key, cost = 1, max_wait = 0s}. It borrows both.
using Charge = detail::ChargeOf<Limiter, floodweir_charge>;

/// Makes all the charges or none: `check_all({{everyone, ""}, {per_user, user, 5}})`.
template <std::size_t N> auto check_all(const Charge (&charges)[N]) {
    return detail::decide_array(floodweir_check_all, charges, std::make_index_sequence<N>());
}
inline auto check_all(const std::vector<Charge> &charges) {
    return detail::decide_vector(floodweir_check_all, charges.data(), charges.size());
}

/// As check_all, but changes and counts nothing.
template <std::size_t N> auto peek_all(const Charge (&charges)[N]) {
    return detail::decide_array(floodweir_peek_all, charges, std::make_index_sequence<N>());
}
inline auto peek_all(const std::vector<Charge> &charges) {
    return detail::decide_vector(floodweir_peek_all, charges.data(), charges.size());
}

} // namespace floodweir

#endif
