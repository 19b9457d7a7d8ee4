#ifndef THROWS_HPP
#define THROWS_HPP

#include <floodweir.hpp>
#include <type_traits>

#include "../check.h"

template <class Call> bool throws(floodweir_result code, const char *message, Call call) {
    try {
        (void)call();
    } catch (const floodweir::Error &error) {
        return error.code() == code && strstr(error.what(), message);
    }
    return false;
}

template <class T>
constexpr bool is_move_only =
    !std::is_copy_constructible_v<T> && std::is_nothrow_move_constructible_v<T>;

template <class T> constexpr bool is_handle = is_move_only<T> && sizeof(T) == sizeof(void *);

#endif
