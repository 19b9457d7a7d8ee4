// What the rules and limiters both use. Include <floodweir.hpp> instead.
#ifndef FLOODWEIR_EVENTS_HPP
#define FLOODWEIR_EVENTS_HPP

#include <exception>
#include <string_view>

#include "base.hpp"

namespace floodweir {

/// Something to log. It and its strings are valid only during the callback.
using Event = floodweir_event;

/// A header, form field, attribute or setting. It borrows its text.
struct Field : floodweir_field {
    Field(std::string_view field_name, std::string_view field_value) noexcept
        : floodweir_field{{field_name.data(), field_name.size()},
                          {field_value.data(), field_value.size()}} {}
};

/// Tells an event loop which tickets, waits and pending calls can go on.
class Queue {
public:
    Queue() : queue_(detail::get<floodweir_queue *>(floodweir_queue_new)) {}

    /// Readable while the queue is not empty. Poll it; never read or close it.
    [[nodiscard]] int fd() const { return detail::get<int>(floodweir_queue_fd, get()); }
    /// The context of the next watch that has fired, or nullptr. Call it until then.
    [[nodiscard]] void *next() const { return detail::get<void *>(floodweir_queue_next, get()); }
    [[nodiscard]] floodweir_queue *get() const noexcept { return queue_.get(); }

private:
    detail::Owned<floodweir_queue, floodweir_queue_free> queue_;
};

/// What a ticket or a wait is waiting for; floodweir_state says what to do about each.
struct [[nodiscard]] Progress {
    enum class State {
        done = FLOODWEIR_DONE,
        pending = FLOODWEIR_PENDING,
        sleep = FLOODWEIR_SLEEP,
    };
    State state;
    Duration sleep;
};

namespace detail {

// An array of Field is handed to C as an array of floodweir_field.
static_assert(sizeof(Field) == sizeof(floodweir_field));

inline floodweir_str str(std::string_view text) noexcept { return {text.data(), text.size()}; }
inline std::string_view view(floodweir_str text) noexcept { return {text.data, text.len}; }

inline Progress progress(floodweir_progress raw) noexcept {
    return {static_cast<Progress::State>(raw.state), duration(raw.sleep_ns)};
}

template <class T> const T *or_null(const std::optional<T> &value) noexcept {
    return value ? &*value : nullptr;
}

/// Calls a C function whose last arguments are a callback and its context. An exception must not
/// unwind through the library, so it is held until the function has returned.
template <class Item, class Visitor, class Function, class... Inputs>
void visit(Visitor &visitor, Function function, Inputs... inputs) {
    struct State {
        Visitor &visitor;
        std::exception_ptr thrown;
    } state{visitor, nullptr};
    auto callback = [](void *context, const Item *item) noexcept {
        auto &shared = *static_cast<State *>(context);
#if FLOODWEIR_HAS_EXCEPTIONS
        try {
            if (!shared.thrown)
                shared.visitor(*item);
        } catch (...) {
            shared.thrown = std::current_exception();
        }
#else
        shared.visitor(*item);
#endif
    };
    ok(function(inputs..., callback, &state));
    if (state.thrown)
        std::rethrow_exception(state.thrown);
}

} // namespace detail
} // namespace floodweir

#endif
