// Floodweir, an embeddable rate limiter. SPDX-License-Identifier: MIT OR Apache-2.0
//
// Linking
//   `pkg-config --cflags --libs floodweir`, or in CMake `find_package(floodweir)` and the target
//   floodweir::floodweir or floodweir::static. floodweir.hpp wraps this header for C++17.
//
// Calls
//   Arguments are the receiver, the inputs, then the outputs. Outputs are written only when the
//   result is FLOODWEIR_OK; for any other, floodweir_last_error() says what to change. A refusal
//   is a decision, not an error. Times are nanoseconds.
//
// Pointers
//   NULL is reported as FLOODWEIR_NULL_ARGUMENT unless a function says that it may be NULL, or it
//   comes with a length of 0. Any other pointer must be valid for what its type and length say.
//   A `const char *` that has no length ends with a NUL.
//
// Ownership
//   A clock, and whatever a function stores through a pointer to a pointer, is yours until you
//   pass it to its *_free function, once. Freeing NULL does nothing. Inputs are not kept after the
//   call, and objects may be freed in any order.
//
// Threads
//   Any number of threads may share what a function takes as a const pointer. What it takes as a
//   plain pointer, as every *_free function does, must not be in use by another thread. No
//   function may be called from a signal handler.
//
// Fork
//   The library starts no thread unless it uses Redis. A child may go on using its copy of a
//   limiter, rules or a fleet if none of your threads was inside the library during the fork, and
//   no call was pending. Local counts go on apart; for Redis the child opens its own connection.
//   Make queues after the fork: an inherited one gives FLOODWEIR_FORKED, and can only be freed.


#ifndef FLOODWEIR_H
#define FLOODWEIR_H

// Generated from ffi-c/src by `make header`.

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define FLOODWEIR_VERSION "0.1.0"
#define FLOODWEIR_VERSION_MAJOR 0
#define FLOODWEIR_VERSION_MINOR 1

// The most keys that floodweir_limiter_most_denied reports.
#define FLOODWEIR_MAX_DENIED_KEYS 64

// The length to which a reported key is cut.
#define FLOODWEIR_MAX_KEY_NAME 128

// Whether a call worked. The numbers never change; later versions may add more.
typedef enum floodweir_result {
  // The call worked, whatever it decided.
  FLOODWEIR_OK = 0,
  // A pointer that is required was NULL.
  FLOODWEIR_NULL_ARGUMENT = 1,
  // An argument or an option is out of range.
  FLOODWEIR_INVALID_ARGUMENT = 2,
  // A limit is misspelled or out of range.
  FLOODWEIR_INVALID_LIMIT = 3,
  // The rules could not be read, or have a mistake.
  FLOODWEIR_INVALID_RULES = 4,
  // The rules have no rule or limiter of that name.
  FLOODWEIR_UNKNOWN_NAME = 5,
  // The operating system refused a descriptor.
  FLOODWEIR_SYSTEM_ERROR = 6,
  // The queue was made before this process was forked.
  FLOODWEIR_FORKED = 7,
  // A bug in Floodweir was caught before it reached the caller.
  FLOODWEIR_INTERNAL_ERROR = 8,
} floodweir_result;

// What was decided. None is 0, so a zeroed decision never reads as allowed.
typedef enum floodweir_outcome {
  // The call may go ahead, after `delay_ns`.
  FLOODWEIR_ALLOWED = 1,
  // The same call passes after `retry_after_ns`.
  FLOODWEIR_DENIED = 2,
  // The cost is above the capacity, so waiting cannot help.
  FLOODWEIR_TOO_COSTLY = 3,
} floodweir_outcome;

// What to do with a floodweir_turn.
typedef enum floodweir_turn_kind {
  // It is charged: sleep for `delay_ns`, then go ahead.
  FLOODWEIR_TURN_GRANTED = 1,
  // Windows keep no queue: sleep for `retry_after_ns`, then ask with the wait that is left.
  FLOODWEIR_TURN_RETRY = 2,
  // The turn would come too late, or never.
  FLOODWEIR_TURN_REFUSED = 3,
} floodweir_turn_kind;

// What a limiter does with a new key when it holds `max_keys` that all owe something.
typedef enum floodweir_on_full {
  // Forgets a key that has used little.
  FLOODWEIR_ON_FULL_EVICT = 0,
  // Denies the newcomer.
  FLOODWEIR_ON_FULL_REFUSE = 1,
} floodweir_on_full;

// A clock that moves only when told to, for tests and simulations.
typedef struct floodweir_clock floodweir_clock;

// One limit, applied to each key apart, in this process.
typedef struct floodweir_limiter floodweir_limiter;

// A limiter's settings. Start from floodweir_options_init: later versions add fields at the end.
typedef struct floodweir_options {
  // Set by floodweir_options_init.
  size_t size;
  // A manual clock. Default NULL: the system's.
  struct floodweir_clock *clock;
  // About how many keys to keep at most. Default 1,000,000.
  uint64_t max_keys;
  // A bound on the table's memory, at which it acts as full. Default 0: only `max_keys`.
  uint64_t max_bytes;
  // A floodweir_on_full. Default FLOODWEIR_ON_FULL_EVICT.
  uint64_t on_full;
} floodweir_options;

// Proof of a charge, with which to refund or settle it. It needs no freeing. All zero is empty.
typedef struct floodweir_receipt {
  // Not for the caller to read.
  uint64_t opaque[5];
} floodweir_receipt;

// The answer to one call.
typedef struct floodweir_decision {
  // Allowed, denied or too costly.
  enum floodweir_outcome outcome;
  // The largest cost that would pass right after this call.
  uint64_t remaining;
  // When denied, the shortest wait after which the same call passes; else 0.
  uint64_t retry_after_ns;
  // The wait until the whole capacity is available again.
  uint64_t reset_after_ns;
  // How long to hold an allowed call: 0 but for a leaky bucket or a reserved turn.
  uint64_t delay_ns;
  // Empty unless the call was charged.
  struct floodweir_receipt receipt;
} floodweir_decision;

// One part of an all-or-nothing check.
typedef struct floodweir_charge {
  // The limiter to charge. The same limiter and key twice adds up.
  const struct floodweir_limiter *limiter;
  // The key's bytes.
  const void *key;
  // Their number.
  size_t key_len;
  // What to charge.
  uint64_t cost;
  // How far ahead a bucket may reserve a turn, which shows in `delay_ns`. Usually 0.
  uint64_t max_wait_ns;
} floodweir_charge;

// A limiter's counters. Later versions add fields at the end.
typedef struct floodweir_stats {
  // Calls allowed.
  uint64_t allowed;
  // Calls not allowed.
  uint64_t denied;
  // Keys held.
  uint64_t keys;
  // Memory held.
  uint64_t bytes;
  // Keys dropped while they still owed something.
  uint64_t evicted;
} floodweir_stats;

// A key that is often denied.
typedef struct floodweir_key_count {
  // About how often, from a sample.
  uint64_t count;
  // How many bytes of `key` are set.
  size_t key_len;
  // The start of the key. It is a client's text, with no NUL after it.
  char key[FLOODWEIR_MAX_KEY_NAME];
} floodweir_key_count;

// The answer of floodweir_limiter_reserve.
typedef struct floodweir_turn {
  // What to do.
  enum floodweir_turn_kind kind;
  // Its figures. With FLOODWEIR_TURN_RETRY it is a denial with only `retry_after_ns` set.
  struct floodweir_decision decision;
} floodweir_turn;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The cause of this thread's latest failure, and what to change; empty if there was none.
// Never NULL. Valid until another call fails on this thread, or the thread ends.
const char *floodweir_last_error(void);

// A few fixed words for a floodweir_result, or for any other number. Never NULL, never freed.
const char *floodweir_result_message(uint32_t result);

// Frees a string that a function stored through a `char **`. Do not shorten it first.
void floodweir_string_free(char *string);

// The version of the library that is loaded; FLOODWEIR_VERSION is that of the header.
const char *floodweir_version(void);

// Makes a clock that stands at `unix_ns`. Never NULL.
struct floodweir_clock *floodweir_clock_new(uint64_t unix_ns);

// Moves the clock to `unix_ns`, for all that were made with it.
enum floodweir_result floodweir_clock_set(const struct floodweir_clock *clock, uint64_t unix_ns);

// Moves the clock forward by `ns`.
enum floodweir_result floodweir_clock_advance(const struct floodweir_clock *clock, uint64_t ns);

// Reads the clock.
enum floodweir_result floodweir_clock_now(const struct floodweir_clock *clock, uint64_t *unix_ns);

// Frees a clock. What was made with it goes on, at the time that it last showed.
void floodweir_clock_free(struct floodweir_clock *clock);

// Fills `options` with the defaults. `size` is `sizeof(floodweir_options)`.
enum floodweir_result floodweir_options_init(struct floodweir_options *options, size_t size);

// Makes a limiter. `limit` is `[algorithm] AMOUNT/PERIOD [burst B | queue Q]`, such as
// "100/s burst 200" or "sliding-log 5/15m". `options` may be NULL, for the defaults.
enum floodweir_result floodweir_limiter_new(const char *limit,
                                            const struct floodweir_options *options,
                                            struct floodweir_limiter **limiter);

// Frees a limiter.
void floodweir_limiter_free(struct floodweir_limiter *limiter);

// Charges `cost` to a key if the limit allows it. Returns FLOODWEIR_OK for every outcome.
// A key is any bytes, of any length. A call that is not allowed changes nothing.
enum floodweir_result floodweir_limiter_check(const struct floodweir_limiter *limiter,
                                              const void *key,
                                              size_t key_len,
                                              uint64_t cost,
                                              struct floodweir_decision *decision);

// The outcome that floodweir_limiter_check would give, with the key's figures as they stand.
// Changes and counts nothing.
enum floodweir_result floodweir_limiter_peek(const struct floodweir_limiter *limiter,
                                             const void *key,
                                             size_t key_len,
                                             uint64_t cost,
                                             struct floodweir_decision *decision);

// Gives a key its whole capacity back.
enum floodweir_result floodweir_limiter_reset(const struct floodweir_limiter *limiter,
                                              const void *key,
                                              size_t key_len);

// Gives a charge back, never past the capacity nor into a later window, and empties the receipt.
// An empty receipt, or another limiter's, gives nothing.
enum floodweir_result floodweir_limiter_refund(const struct floodweir_limiter *limiter,
                                               struct floodweir_receipt *receipt);

// Corrects a charge to what the work really cost, and empties the receipt. Less is refunded.
// More is charged now, and an overdraft becomes debt.
enum floodweir_result floodweir_limiter_settle(const struct floodweir_limiter *limiter,
                                               struct floodweir_receipt *receipt,
                                               uint64_t actual_cost);

// Sets a key's state from the figures of a decision made elsewhere. Errs toward refusing.
enum floodweir_result floodweir_limiter_set_state(const struct floodweir_limiter *limiter,
                                                  const void *key,
                                                  size_t key_len,
                                                  uint64_t remaining,
                                                  uint64_t reset_after_ns);

// Changes the limit, even to another algorithm, keeping what each key has used.
enum floodweir_result floodweir_limiter_set_limit(const struct floodweir_limiter *limiter,
                                                  const char *limit);

// Scales the limit by a factor from 0 to 1, at no cost per key. 0 denies every cost above 0.
enum floodweir_result floodweir_limiter_set_scale(const struct floodweir_limiter *limiter,
                                                  double scale);

// Makes all `count` charges or none, atomically, and writes `count` decisions. `refused_by` is
// `count` if all passed, else the index of the refusal with the longest wait.
enum floodweir_result floodweir_check_all(const struct floodweir_charge *charges,
                                          size_t count,
                                          struct floodweir_decision *decisions,
                                          size_t *refused_by);

// As floodweir_check_all, but changes and counts nothing.
enum floodweir_result floodweir_peek_all(const struct floodweir_charge *charges,
                                         size_t count,
                                         struct floodweir_decision *decisions,
                                         size_t *refused_by);

// Reads the counters, without scanning the table. `size` is `sizeof(floodweir_stats)`.
enum floodweir_result floodweir_limiter_stats(const struct floodweir_limiter *limiter,
                                              struct floodweir_stats *stats,
                                              size_t size);

// Writes the most denied keys, highest first and at most `capacity`, and their `count`.
enum floodweir_result floodweir_limiter_most_denied(const struct floodweir_limiter *limiter,
                                                    struct floodweir_key_count *keys,
                                                    size_t capacity,
                                                    size_t *count);

// The current limit in its usual spelling. Free it with floodweir_string_free.
enum floodweir_result floodweir_limiter_limit(const struct floodweir_limiter *limiter,
                                              char **limit);

// The largest cost that the current limit can pass, as for an X-RateLimit-Limit header.
enum floodweir_result floodweir_limiter_capacity(const struct floodweir_limiter *limiter,
                                                 uint64_t *capacity);

// The factor last given to floodweir_limiter_set_scale; 1 at first.
enum floodweir_result floodweir_limiter_scale(const struct floodweir_limiter *limiter,
                                              double *scale);

// Blocks the thread until the call may go ahead. If that is more than `max_wait_ns` away, it
// returns the refusal at once. The bucket algorithms serve callers in order.
enum floodweir_result floodweir_limiter_wait(const struct floodweir_limiter *limiter,
                                             const void *key,
                                             size_t key_len,
                                             uint64_t cost,
                                             uint64_t max_wait_ns,
                                             struct floodweir_decision *decision);

// floodweir_limiter_wait for event loops: it never sleeps, and says how long the caller should.
enum floodweir_result floodweir_limiter_reserve(const struct floodweir_limiter *limiter,
                                                const void *key,
                                                size_t key_len,
                                                uint64_t cost,
                                                uint64_t max_wait_ns,
                                                struct floodweir_turn *turn);

// Gives back a granted turn if nobody has queued behind it, and empties the receipt.
enum floodweir_result floodweir_limiter_cancel(const struct floodweir_limiter *limiter,
                                               struct floodweir_receipt *receipt);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* FLOODWEIR_H */
