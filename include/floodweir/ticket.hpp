// A request, its verdict, and the ticket between them. Include <floodweir.hpp> instead.
#ifndef FLOODWEIR_TICKET_HPP
#define FLOODWEIR_TICKET_HPP

#include <vector>

#include "events.hpp"

struct sockaddr;

namespace floodweir {

/// A request as it was sent. It borrows its text; floodweir_request describes each field.
struct Request {
    std::string_view method{}, target{}, peer{};
    std::vector<Field> headers{}, form{};
    const sockaddr *peer_sockaddr = nullptr;
    bool has_password = false;
    std::string_view route{};

    [[nodiscard]] floodweir_request get() const noexcept {
        return {sizeof(floodweir_request),
                detail::str(method),
                detail::str(target),
                detail::str(peer),
                peer_sockaddr,
                headers.data(),
                headers.size(),
                form.data(),
                form.size(),
                has_password ? FLOODWEIR_REQUEST_HAS_PASSWORD : 0u,
                detail::str(route)};
    }
};

/// One of a caller's roles. It borrows its text.
struct Role : floodweir_str {
    Role(std::string_view name) noexcept : floodweir_str(detail::str(name)) {}
    Role(const char *name) noexcept : floodweir_str(floodweir_cstr(name)) {}
    Role(const std::string &name) noexcept : floodweir_str(detail::str(name)) {}
};
static_assert(sizeof(Role) == sizeof(floodweir_str));

/// Who the caller is, once verified. It borrows its text; floodweir_identity describes each field.
struct Identity {
    std::string_view user{}, api_key{}, tenant{}, plan{};
    std::vector<Field> attrs{}, limits{};
    std::vector<Role> roles{};

    [[nodiscard]] floodweir_identity get() const noexcept {
        return {sizeof(floodweir_identity),
                detail::str(user),
                detail::str(api_key),
                detail::str(tenant),
                detail::str(plan),
                attrs.data(),
                attrs.size(),
                limits.data(),
                limits.size(),
                roles.data(),
                roles.size()};
    }
};

enum class Reason {
    allowed = FLOODWEIR_REASON_ALLOWED,
    limited = FLOODWEIR_REASON_LIMITED,
    too_costly = FLOODWEIR_REASON_TOO_COSTLY,
    banned = FLOODWEIR_REASON_BANNED,
    unavailable = FLOODWEIR_REASON_UNAVAILABLE,
    malformed = FLOODWEIR_REASON_MALFORMED,
    degraded = FLOODWEIR_REASON_DEGRADED,
    paused = FLOODWEIR_REASON_PAUSED,
};

/// How to answer a request. It is true when allowed. Its text lives as long as it does.
class [[nodiscard]] Verdict {
public:
    explicit Verdict(floodweir_verdict *owned) noexcept : verdict_(owned) {}

    explicit operator bool() const { return allowed(); }
    [[nodiscard]] bool allowed() const { return get().allowed; }
    /// Whether it was decided without Redis, which should have been asked.
    [[nodiscard]] bool degraded() const { return get().degraded; }
    [[nodiscard]] int status() const { return get().status; }
    [[nodiscard]] Reason reason() const { return static_cast<Reason>(get().reason); }
    [[nodiscard]] std::string_view rule() const { return detail::view(get().rule); }
    [[nodiscard]] std::string_view body() const { return detail::view(get().body); }
    [[nodiscard]] std::optional<Duration> retry_after() const {
        if (!get().retry_after_ns)
            return std::nullopt;
        return detail::duration(get().retry_after_ns);
    }
    /// Calls `set(name, value)` for each header to add to the response, allowed or not.
    template <class Setter> void headers(Setter set) const {
        for (std::size_t i = 0; i < get().header_count; i++)
            set(detail::view(get().headers[i].name), detail::view(get().headers[i].value));
    }
    /// All of it, with the figures behind the headers.
    [[nodiscard]] const floodweir_verdict &get() const {
        static constexpr floodweir_verdict none{};
        if (!verdict_)
            detail::raise(FLOODWEIR_NULL_ARGUMENT, "the verdict has been moved from");
        return verdict_ ? *verdict_ : none;
    }

private:
    detail::Owned<floodweir_verdict, floodweir_verdict_free> verdict_;
};

/// A request in progress. Each method is the floodweir_ticket_ function of its name. It holds any
/// permits until it is ended or destroyed.
class [[nodiscard]] Ticket {
public:
    explicit Ticket(floodweir_ticket *owned) noexcept : ticket_(owned) {}

    /// Blocks until the ticket has its verdict.
    Verdict wait() {
        return Verdict(detail::get<floodweir_verdict *>(floodweir_ticket_wait, get()));
    }
    Progress poll() {
        return detail::progress(detail::get<floodweir_progress>(floodweir_ticket_poll, get()));
    }
    void watch(const Queue &queue, void *context) {
        detail::ok(floodweir_ticket_watch(get(), queue.get(), context));
    }
    void resume() { detail::ok(floodweir_ticket_resume(get())); }
    /// Wait or poll again after this.
    void identify(const Request &request, const Identity &identity = {}) {
        auto c_request = request.get();
        auto c_identity = identity.get();
        detail::ok(floodweir_ticket_identify(get(), &c_request, &c_identity));
    }
    /// Wait or poll again after this.
    void unauthenticated(std::uint16_t status) {
        detail::ok(floodweir_ticket_unauthenticated(get(), status));
    }
    void settle(const std::string &attr, std::uint64_t actual_cost) {
        detail::ok(floodweir_ticket_settle(get(), detail::c_str(attr), actual_cost));
    }
    void end(std::uint16_t status, std::optional<std::uint64_t> actual_cost = {}) {
        detail::ok(floodweir_ticket_end(get(), status, detail::or_null(actual_cost)));
    }
    [[nodiscard]] bool holds_permits() {
        return detail::get<bool>(floodweir_ticket_holds_permits, get());
    }
    void release() { detail::ok(floodweir_ticket_release(get())); }
    void refund() { detail::ok(floodweir_ticket_refund(get())); }

    [[nodiscard]] floodweir_ticket *get() noexcept { return ticket_.get(); }

private:
    detail::Owned<floodweir_ticket, floodweir_ticket_free> ticket_;
};

} // namespace floodweir

#endif
