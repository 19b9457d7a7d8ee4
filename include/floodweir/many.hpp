// Many keys in one call. Include <floodweir.hpp> instead.
#ifndef FLOODWEIR_MANY_HPP
#define FLOODWEIR_MANY_HPP

#include <initializer_list>
#include <iterator>
#include <string_view>
#include <vector>

#include "base.hpp"

namespace floodweir {

using Costs = std::vector<std::uint64_t>;

namespace detail {

using KeyList = std::initializer_list<std::string_view>;

/// Borrows keys and costs. Where a failure does not throw, it answers that none is allowed.
class ManyKeys {
public:
    template <class Keys>
    ManyKeys(const Keys &keys, const Costs *costs) : keys_(std::size(keys)), costs_(costs) {
        using Key = decltype(*std::begin(keys));
        static_assert(std::is_reference_v<Key> || std::is_trivially_destructible_v<Key>,
                      "the keys must outlive the call: put them in a container");
        auto next = keys_.begin();
        for (std::string_view key : keys)
            *next++ = {key.data(), key.size()};
    }

    std::vector<Decision> check(const floodweir_limiter *limiter) const {
        return decide<Decision>(floodweir_limiter_check_many, limiter);
    }
    std::vector<bool> try_acquire(const floodweir_limiter *limiter) const {
        return decide<bool>(floodweir_limiter_try_acquire_many, limiter);
    }

private:
    template <class Answer, class Raw>
    std::vector<Answer> decide(floodweir_result (*function)(const floodweir_limiter *,
                                                            const floodweir_str *,
                                                            const std::uint64_t *, size_t, Raw *),
                               const floodweir_limiter *limiter) const {
        auto out = std::make_unique<Raw[]>(keys_.size());
        if (costs_ && costs_->size() != keys_.size())
            raise(FLOODWEIR_INVALID_ARGUMENT, "there must be as many costs as keys");
        else
            ok(function(limiter, keys_.data(), costs_ ? costs_->data() : nullptr, keys_.size(),
                        out.get()));
        return std::vector<Answer>(out.get(), out.get() + keys_.size());
    }

    std::vector<floodweir_str> keys_;
    const Costs *costs_;
};

} // namespace detail
} // namespace floodweir

#endif
