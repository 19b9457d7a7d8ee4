// The rules of a `floodweir:` block. Include <floodweir.hpp> instead.
#ifndef FLOODWEIR_RULES_HPP
#define FLOODWEIR_RULES_HPP

#include "credentials.hpp"
#include "ticket.hpp"

namespace floodweir {

/// A call to one of the file's `limiters`; floodweir_call describes each field.
struct Call {
    std::string_view key{};
    std::optional<std::uint64_t> cost{};
    std::optional<Duration> max_wait{};
    std::string_view plan{}, limit{}, anchor{};
};

/// The load that `adaptive` rules follow.
struct Signals {
    std::optional<double> cpu{}, queue{}, in_flight{};
};

struct Offender {
    std::string rule, identity;
    std::uint64_t count;
    /// Since the Unix epoch.
    Duration last_refused{};
};

/// One key of a rule or limiter; floodweir_account describes each field.
struct Account {
    std::string key{}, plan{}, anchor{};

    [[nodiscard]] floodweir_account get() const noexcept {
        return {sizeof(floodweir_account), detail::str(key), detail::str(plan),
                detail::str(anchor)};
    }
};

/// Whether rules load and save their `state-file`.
enum class StateFile { use = 0, ignore = FLOODWEIR_RULES_IGNORE_STATE_FILE };

/// Where a key stands with one limit; floodweir_key_state describes each field.
struct KeyState {
    std::string limit;
    std::uint64_t remaining;
    Duration reset_after, banned_for;
    bool shared, degraded{};
    std::uint64_t used{}, granted{};
    Duration resets_at{}, paused_for{};
};

/// Each method is the floodweir_rules_ function of its name.
class Rules {
public:
    explicit Rules(floodweir_rules *owned) noexcept : rules_(owned) {}

    [[nodiscard]] static Rules from_file(const std::string &path,
                                         const ManualClock *clock = nullptr,
                                         const CredentialsProvider *credentials = nullptr,
                                         StateFile state_file = StateFile::use) {
        return load(clock, credentials, state_file, floodweir_rules_from_file, detail::c_str(path));
    }
    [[nodiscard]] static Rules from_yaml(std::string_view yaml, const ManualClock *clock = nullptr,
                                         const CredentialsProvider *credentials = nullptr,
                                         StateFile state_file = StateFile::use) {
        return load(clock, credentials, state_file, floodweir_rules_from_yaml, yaml.data(),
                    yaml.size());
    }
    /// A bad file leaves the old rules running. It throws, or without exceptions gives false.
    bool reload_file(const std::string &path) const {
        return detail::changed(floodweir_rules_reload_file(get(), detail::c_str(path)));
    }
    bool reload_yaml(std::string_view yaml) const {
        return detail::changed(floodweir_rules_reload_yaml(get(), yaml.data(), yaml.size()));
    }
    bool save() const { return detail::changed(floodweir_rules_save(get())); }

    /// Blocks while Redis answers, and while the request waits out its delay.
    Verdict check(const Request &request, const Identity &identity = {}) const {
        return Verdict(ask<floodweir_verdict *>(floodweir_rules_check, request, identity));
    }
    Ticket begin(const Request &request, const Identity &identity = {}) const {
        return Ticket(ask<floodweir_ticket *>(floodweir_rules_begin, request, identity));
    }
    Ticket begin_unidentified(const Request &request) const {
        auto c_request = request.get();
        return Ticket(
            detail::get<floodweir_ticket *>(floodweir_rules_begin_unidentified, get(), &c_request));
    }
    [[nodiscard]] bool reads_form(const Request &request) const {
        auto c_request = request.get();
        return detail::get<bool>(floodweir_rules_reads_form, get(), &c_request);
    }
    [[nodiscard]] std::string client_address(const Request &request) const {
        auto c_request = request.get();
        return detail::get_string(floodweir_rules_client_address, get(), &c_request);
    }
    Verdict acquire(const std::string &name, const Call &call) const {
        return Verdict(ask<floodweir_verdict *>(floodweir_rules_acquire, name, call));
    }
    Ticket begin_acquire(const std::string &name, const Call &call) const {
        return Ticket(ask<floodweir_ticket *>(floodweir_rules_begin_acquire, name, call));
    }

    void report(const Signals &signals) const {
        using detail::or_null;
        detail::ok(floodweir_rules_report(get(), or_null(signals.cpu), or_null(signals.queue),
                                          or_null(signals.in_flight)));
    }
    [[nodiscard]] std::string prometheus() const {
        return detail::get_string(floodweir_rules_prometheus, get());
    }
    [[nodiscard]] std::string explain(const Request &request, const Identity &identity = {}) const {
        return detail::take_string(ask<char *>(floodweir_rules_explain, request, identity));
    }
    /// Calls `visitor(const Event &)` for each event since the last call.
    template <class Visitor> void drain_events(Visitor visitor) const {
        detail::visit<Event>(visitor, floodweir_rules_drain_events, get());
    }
    [[nodiscard]] std::vector<Offender> top_refused() const {
        std::vector<Offender> all;
        auto add = [&](const floodweir_offender &one) {
            all.push_back(
                {one.rule, one.identity, one.count, detail::duration(one.last_refused_ns)});
        };
        detail::visit<floodweir_offender>(add, floodweir_rules_top_refused, get());
        return all;
    }
    [[nodiscard]] std::vector<KeyState> peek(const std::string &name, const std::string &key,
                                             const std::string &plan = "") const {
        return states(floodweir_rules_peek, detail::c_str(name), detail::c_str(key),
                      detail::c_str(plan));
    }
    [[nodiscard]] Account account(const std::string &name, const Identity &identity) const {
        auto c_identity = identity.get();
        detail::Owned<floodweir_account, floodweir_account_free> found(
            detail::get<floodweir_account *>(floodweir_rules_account, get(), detail::c_str(name),
                                             &c_identity));
        auto copy = [](floodweir_str text) { return std::string(detail::view(text)); };
        return found ? Account{copy(found->key), copy(found->plan), copy(found->anchor)}
                     : Account{};
    }
    [[nodiscard]] std::vector<KeyState> usage(const std::string &name, const Account &of) const {
        auto c_account = of.get();
        return states(floodweir_rules_usage, detail::c_str(name), &c_account);
    }
    /// These three block, and return whether the change was confirmed.
    [[nodiscard]] bool grant(const std::string &name, const Account &to,
                             std::uint64_t amount) const {
        auto c_account = to.get();
        return detail::get<bool>(floodweir_rules_grant, get(), detail::c_str(name), &c_account,
                                 amount);
    }
    bool pause(const std::string &name, const std::string &key, Duration length) const {
        return detail::get<bool>(floodweir_rules_pause, get(), detail::c_str(name),
                                 detail::c_str(key), detail::nanos(length));
    }
    bool reset(const std::string &name, const std::string &key) const {
        return detail::get<bool>(floodweir_rules_reset, get(), detail::c_str(name),
                                 detail::c_str(key));
    }

    [[nodiscard]] floodweir_rules *get() const noexcept { return rules_.get(); }

private:
    template <class Function, class... Inputs>
    static Rules load(const ManualClock *clock, const CredentialsProvider *credentials,
                      StateFile state_file, Function function, Inputs... inputs) {
        floodweir_rules_options options{sizeof options, clock ? clock->get() : nullptr,
                                        credentials ? credentials->get() : nullptr,
                                        static_cast<std::size_t>(state_file)};
        return Rules(detail::get<floodweir_rules *>(function, inputs..., &options));
    }
    template <class Function, class... Inputs>
    std::vector<KeyState> states(Function function, Inputs... inputs) const {
        using detail::duration;
        std::vector<KeyState> all;
        auto add = [&](const floodweir_key_state &one) {
            all.push_back({one.limit, one.remaining, duration(one.reset_after_ns),
                           duration(one.banned_for_ns), one.shared, one.degraded, one.used,
                           one.granted, duration(one.resets_at_ns), duration(one.paused_for_ns)});
        };
        detail::visit<floodweir_key_state>(add, function, get(), inputs...);
        return all;
    }
    template <class Output, class Function>
    Output ask(Function function, const Request &request, const Identity &identity) const {
        auto c_request = request.get();
        auto c_identity = identity.get();
        return detail::get<Output>(function, get(), &c_request, &c_identity);
    }
    template <class Output, class Function>
    Output ask(Function function, const std::string &name, const Call &call) const {
        std::uint64_t max_wait_ns = detail::nanos(call.max_wait.value_or(Duration()));
        floodweir_call c_call{sizeof c_call,
                              detail::str(call.key),
                              detail::str(call.plan),
                              detail::str(call.limit),
                              detail::or_null(call.cost),
                              call.max_wait ? &max_wait_ns : nullptr,
                              detail::str(call.anchor)};
        return detail::get<Output>(function, get(), detail::c_str(name), &c_call);
    }

    detail::Owned<floodweir_rules, floodweir_rules_free> rules_;
};

} // namespace floodweir

#endif
