// Credentials for Redis that change while the program runs. Include <floodweir.hpp> instead.
#ifndef FLOODWEIR_CREDENTIALS_HPP
#define FLOODWEIR_CREDENTIALS_HPP

#include <exception>
#include <utility>

#include "base.hpp"

namespace floodweir {

/// What one connection logs in with. It is valid only during the callback.
class Credentials {
public:
    explicit Credentials(floodweir_credentials *borrowed) noexcept : credentials_(borrowed) {}

    /// floodweir_credentials_set lists the names.
    void set(const std::string &name, const std::string &value) const {
        detail::ok(
            floodweir_credentials_set(credentials_, detail::c_str(name), detail::c_str(value)));
    }
    /// Gives up this attempt to connect, as throwing does.
    void fail(const char *message) const noexcept {
        (void)floodweir_credentials_fail(credentials_, message);
    }

private:
    floodweir_credentials *credentials_;
};

/// Calls `callback(Credentials)` for each new connection, on a thread of the library's. The
/// callback may outlast the provider and its fleets, so it should own what it uses.
class CredentialsProvider {
public:
    template <class Callback> explicit CredentialsProvider(Callback callback) {
        auto owned = std::make_unique<Callback>(std::move(callback));
        auto destroy = [](void *context) noexcept { delete static_cast<Callback *>(context); };
        provider_.reset(detail::get<floodweir_credentials_provider *>(
            floodweir_credentials_provider_new, call<Callback>, owned.get(), destroy));
        if (provider_)
            (void)owned.release();
    }

    [[nodiscard]] floodweir_credentials_provider *get() const noexcept { return provider_.get(); }

private:
    template <class Callback> static void call(void *context, floodweir_credentials *raw) noexcept {
        Credentials credentials(raw);
#if FLOODWEIR_HAS_EXCEPTIONS
        try {
            (*static_cast<Callback *>(context))(credentials);
        } catch (const std::exception &error) {
            credentials.fail(error.what());
        } catch (...) {
            credentials.fail("it threw an exception");
        }
#else
        (*static_cast<Callback *>(context))(credentials);
#endif
    }

    detail::Owned<floodweir_credentials_provider, floodweir_credentials_provider_free> provider_;
};

} // namespace floodweir

#endif
