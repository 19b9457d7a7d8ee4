// Floodweir for C++17: header-only, over floodweir.h, whose notes on linking, threads and fork
// hold here too. SPDX-License-Identifier: MIT OR Apache-2.0
//
// Classes that own something are move-only. Threads may share an object for its const methods. A
// refusal is a value; a mistake, such as a bad limit or a call on a moved-from object, throws
// floodweir::Error. floodweir/error.hpp says what happens where exceptions are off.
#ifndef FLOODWEIR_HPP
#define FLOODWEIR_HPP

#include "floodweir/limiter.hpp"
#include "floodweir/rules.hpp"
#include "floodweir/shared.hpp"

#endif
