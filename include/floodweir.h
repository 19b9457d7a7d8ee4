// Floodweir, an embeddable rate limiter. SPDX-License-Identifier: MIT OR Apache-2.0
//
// Linking
//   The pkg-config package floodweir or floodweir-static; or CMake's `find_package(floodweir)` and
//   floodweir::floodweir or floodweir::static. floodweir.hpp wraps this header for C++17.
//   floodweir-engine and floodweir-engine-static have no rules and no Redis, and define
//   FLOODWEIR_ENGINE_ONLY.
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
//   The library starts threads only for Redis, for a `state-file`, and while callers wait for
//   permits. A child may go on using its copy of a limiter, rules or a fleet if none of your
//   threads was inside the library during the fork, and no call was pending or held permits.
//   Local counts go on apart; for Redis the child opens its own connection. Load rules that have
//   a `state-file` after the fork, with a file for each process.
//   Make queues after the fork: an inherited one gives FLOODWEIR_FORKED, and can only be freed.


#ifndef FLOODWEIR_H
#define FLOODWEIR_H

// Generated from ffi-c/src by `make header`.

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define FLOODWEIR_VERSION "0.2.0"
#define FLOODWEIR_VERSION_MAJOR 0
#define FLOODWEIR_VERSION_MINOR 2

// The most keys that floodweir_limiter_most_denied reports.
#define FLOODWEIR_MAX_DENIED_KEYS 64

// The length to which a reported key is cut.
#define FLOODWEIR_MAX_KEY_NAME 128

// A flag of the rules' options: neither load nor save, whatever `state-file` says.
#define FLOODWEIR_RULES_IGNORE_STATE_FILE 1

// A flag of a request: it carries a password, which is wrong unless it identifies the caller.
#define FLOODWEIR_REQUEST_HAS_PASSWORD 1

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
  // A state file cannot be read or written, or another process has it.
  FLOODWEIR_STATE_FILE_ERROR = 9,
  // A state file is not as it was written.
  FLOODWEIR_DAMAGED_STATE = 10,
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
  // The key is paused, its permits are taken, or a full table refuses newcomers: sleep for
  // `retry_after_ns`, then ask with the wait that is left.
  FLOODWEIR_TURN_RETRY = 2,
  // The reservation would come too late, or never.
  FLOODWEIR_TURN_REFUSED = 3,
} floodweir_turn_kind;

// What a ticket is waiting for.
typedef enum floodweir_state {
  // Nothing: floodweir_ticket_wait gives the verdict at once.
  FLOODWEIR_DONE = 1,
  // Redis, or a permit: call floodweir_ticket_watch, and poll again when that fires. It may then
  // be pending again.
  FLOODWEIR_PENDING = 2,
  // Its delay: after `sleep_ns`, call floodweir_ticket_resume, and poll again.
  FLOODWEIR_SLEEP = 3,
} floodweir_state;

// Why a request got its status.
typedef enum floodweir_reason {
  // No enforcing rule refused it.
  FLOODWEIR_REASON_ALLOWED = 1,
  // It is over a limit.
  FLOODWEIR_REASON_LIMITED = 2,
  // Its cost is above a capacity.
  FLOODWEIR_REASON_TOO_COSTLY = 3,
  // Its key is shut out; an application may answer with a challenge instead.
  FLOODWEIR_REASON_BANNED = 4,
  // A rule that fails closed cannot reach Redis.
  FLOODWEIR_REASON_UNAVAILABLE = 5,
  // It is past a limit of size, or repeats a value too often.
  FLOODWEIR_REASON_MALFORMED = 6,
  // Redis is down, and only this node's share of the limit is used up.
  FLOODWEIR_REASON_DEGRADED = 7,
  // Its key is paused.
  FLOODWEIR_REASON_PAUSED = 8,
} floodweir_reason;

// What an event is about. Later versions may add kinds.
typedef enum floodweir_event_kind {
  // A rule refused a request, or would have.
  FLOODWEIR_EVENT_REFUSAL = 1,
  // An outage of Redis began.
  FLOODWEIR_EVENT_REDIS_DOWN = 2,
  // It ended.
  FLOODWEIR_EVENT_REDIS_UP = 3,
  // The application passed something unusable, such as a misspelled custom limit.
  FLOODWEIR_EVENT_WARNING = 4,
  // A key has used a share of its quota that `warn-at` names.
  FLOODWEIR_EVENT_QUOTA_WARNING = 5,
  // The state file was damaged, or could not be saved.
  FLOODWEIR_EVENT_STATE_FILE_ERROR = 6,
} floodweir_event_kind;

// A rule's `mode`.
typedef enum floodweir_mode {
  // It refuses.
  FLOODWEIR_MODE_ENFORCE = 1,
  // It warns the client.
  FLOODWEIR_MODE_SOFT = 2,
  // It only counts.
  FLOODWEIR_MODE_SHADOW = 3,
} floodweir_mode;

// Who decided a shared call.
typedef enum floodweir_source {
  // Redis.
  FLOODWEIR_SOURCE_REDIS = 1,
  // This process, repeating a denial that Redis gave in the last second.
  FLOODWEIR_SOURCE_KNOWN = 2,
  // This process, on its share of the limit, because Redis failed.
  FLOODWEIR_SOURCE_LOCAL = 3,
  // Nobody: Redis failed, and the limiter fails open.
  FLOODWEIR_SOURCE_FAILED_OPEN = 4,
  // Nobody: Redis failed, and the limiter fails closed. Answer 503.
  FLOODWEIR_SOURCE_FAILED_CLOSED = 5,
} floodweir_source;

// What a limiter does with a new key when it holds `max_keys` keys whose usage still counts.
typedef enum floodweir_on_full {
  // Forgets a key that has used little.
  FLOODWEIR_ON_FULL_EVICT = 0,
  // Denies the newcomer.
  FLOODWEIR_ON_FULL_REFUSE = 1,
} floodweir_on_full;

// What a shared limiter does while Redis fails.
typedef enum floodweir_on_failure {
  // Enforces this node's share of the limit, going on from Redis's last answers.
  FLOODWEIR_ON_FAILURE_LOCAL = 0,
  // Allows every call.
  FLOODWEIR_ON_FAILURE_OPEN = 1,
  // Denies every call.
  FLOODWEIR_ON_FAILURE_CLOSED = 2,
} floodweir_on_failure;

// Whether this node may pay Redis in advance for a hot key's calls.
typedef enum floodweir_lease {
  // As the fleet's `lease` setting says.
  FLOODWEIR_LEASE_DEFAULT = 0,
  // It may.
  FLOODWEIR_LEASE_ON = 1,
  // It asks Redis for every call.
  FLOODWEIR_LEASE_OFF = 2,
} floodweir_lease;

// A clock that moves only when told to, for tests and simulations.
typedef struct floodweir_clock floodweir_clock;

// What one connection logs in with. It is valid only during the callback that fills it in.
typedef struct floodweir_credentials floodweir_credentials;

// A callback that gives credentials, for floodweir_fleet_new_with_credentials and
// floodweir_rules_options.
typedef struct floodweir_credentials_provider floodweir_credentials_provider;

// A connection to Redis, with one I/O thread, for any number of shared limiters.
typedef struct floodweir_fleet floodweir_fleet;

// One limit, applied to each key apart, in this process.
typedef struct floodweir_limiter floodweir_limiter;

// A call on its way to Redis. Only one thread may use it at a time.
typedef struct floodweir_pending floodweir_pending;

// Tells an event loop which tickets, waits and pending calls can go on. Make one for each loop.
typedef struct floodweir_queue floodweir_queue;

// A `floodweir:` block and the state of its rules.
typedef struct floodweir_rules floodweir_rules;

// One limit, applied to each key apart, across every process that uses its name.
typedef struct floodweir_shared floodweir_shared;

// A request in progress. It may move between threads, but only one may use it at a time.
typedef struct floodweir_ticket floodweir_ticket;

// A call that waits for its reservation or for permits. Only one thread may use it at a time.
typedef struct floodweir_wait floodweir_wait;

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
  // How long to hold an allowed call: 0 but for a leaky bucket or a reservation.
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
  // How far ahead a bucket may make a reservation, which shows in `delay_ns`. Usually 0.
  uint64_t max_wait_ns;
} floodweir_charge;

// Borrowed bytes, which need no NUL after them. All zero is empty.
typedef struct floodweir_str {
  // The first byte.
  const char *data;
  // The number of bytes.
  size_t len;
} floodweir_str;

// A customer's billing date, from floodweir_anchor_parse. It needs no freeing. Where a function
// takes one, NULL or all zero means the limit's own dates.
typedef struct floodweir_anchor {
  // Not for the caller to read.
  uint64_t opaque;
} floodweir_anchor;

// Where a key stands with a limit. Later versions add fields at the end.
typedef struct floodweir_usage {
  // The cost that counts against it, debt included. For `concurrent`, the permits that are held.
  uint64_t used;
  // What has been added to the current window.
  uint64_t granted;
  // The largest cost that would pass now.
  uint64_t remaining;
  // When the whole capacity is back, in Unix time. For a calendar or fixed window, its end.
  uint64_t resets_at_ns;
  // 1 if a shared limiter gave these figures without Redis; else 0.
  uint64_t degraded;
} floodweir_usage;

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
  // Keys dropped while their usage still counted.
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

// A key that is often denied. It and its text are valid only during the callback.
typedef struct floodweir_denied_key {
  // The start of the key. It is a client's text, with no NUL after it.
  struct floodweir_str key;
  // About how often in the last 5 to 10 minutes, from a sample.
  uint64_t count;
  // When it was last seen in the sample, in Unix time.
  uint64_t last_seen_ns;
} floodweir_denied_key;

// The answer of floodweir_limiter_reserve.
typedef struct floodweir_turn {
  // What to do.
  enum floodweir_turn_kind kind;
  // Its figures. With FLOODWEIR_TURN_RETRY it is a denial with only `retry_after_ns` set.
  struct floodweir_decision decision;
} floodweir_turn;

// The answer of floodweir_ticket_poll.
typedef struct floodweir_progress {
  // What to do next.
  enum floodweir_state state;
  // With FLOODWEIR_SLEEP, for how long; else 0.
  uint64_t sleep_ns;
} floodweir_progress;

// What a rules file cannot say. Zero it, then set `size`.
typedef struct floodweir_rules_options {
  // `sizeof(floodweir_rules_options)`.
  size_t size;
  // A manual clock, or NULL for the system's.
  struct floodweir_clock *clock;
  // Gives the credentials for each new connection to Redis, or NULL.
  struct floodweir_credentials_provider *credentials;
  // 0 or FLOODWEIR_RULES_IGNORE_STATE_FILE.
  size_t flags;
} floodweir_rules_options;

// A header, form field, attribute or setting.
typedef struct floodweir_field {
  // Its name.
  struct floodweir_str name;
  // Its value.
  struct floodweir_str value;
} floodweir_field;

// How to answer a request. Only the library makes these, so later versions may add fields. Every
// string in it has a NUL after it, and lives until floodweir_verdict_free.
typedef struct floodweir_verdict {
  // Whether to pass the request on.
  bool allowed;
  // Whether it was decided without Redis, which should have been asked.
  bool degraded;
  // 200 if allowed; else 429, 503, 400 or 414.
  uint16_t status;
  // Why.
  enum floodweir_reason reason;
  // The headers to add to the response, allowed or not.
  const struct floodweir_field *headers;
  // Their number.
  size_t header_count;
  // The RFC 9457 body of a refusal; else empty.
  struct floodweir_str body;
  // The rule that refused; else empty.
  struct floodweir_str rule;
  // The wait after which a refused request may pass; 0 if allowed, or if waiting cannot help.
  uint64_t retry_after_ns;
  // The capacity of the limit that the headers describe; 0 if there is none.
  uint64_t limit;
  // What is left of it.
  uint64_t remaining;
  // The wait until all of it is available again.
  uint64_t reset_after_ns;
  // How long the request was delayed.
  uint64_t waited_ns;
} floodweir_verdict;

// A request as it was sent. Zero it, then set `size` and what you have.
typedef struct floodweir_request {
  // `sizeof(floodweir_request)`.
  size_t size;
  // Such as "GET".
  struct floodweir_str method;
  // The path and query, not decoded.
  struct floodweir_str target;
  // The socket's peer: `192.0.2.1`, `[::1]:80`, `ipv4:192.0.2.1:80`, `/192.0.2.1:80` or `unix`.
  // Never a forwarded address. Empty is unknown, and any other text is an error.
  struct floodweir_str peer;
  // The same as a `struct sockaddr *`, which is used instead if it is not NULL.
  const void *peer_sockaddr;
  // Every header line, in order. The case of names does not matter.
  const struct floodweir_field *headers;
  // Their number.
  size_t header_count;
  // The decoded fields of a form in the body; see floodweir_rules_reads_form.
  const struct floodweir_field *form;
  // Their number.
  size_t form_count;
  // 0 or FLOODWEIR_REQUEST_HAS_PASSWORD.
  size_t flags;
  // For `route`: the template of the request's handler, such as "/orders/{id}". Never the path.
  struct floodweir_str route;
} floodweir_request;

// Who the caller is, once the application has verified it; never straight from a header, or a
// made-up key buys a fresh bucket. Zero it, then set `size` and what you have. Empty means absent.
typedef struct floodweir_identity {
  // `sizeof(floodweir_identity)`.
  size_t size;
  // For the key `user`.
  struct floodweir_str user;
  // For the key `api-key`.
  struct floodweir_str api_key;
  // For the key `tenant`.
  struct floodweir_str tenant;
  // Picks one of a rule's `plans`.
  struct floodweir_str plan;
  // For `attr:NAME` keys and costs. A cost is decimal digits.
  const struct floodweir_field *attrs;
  // Their number.
  size_t attr_count;
  // The customer's custom limits: a rule's name, and such as "500/s, 10000/h" or "unlimited".
  const struct floodweir_field *limits;
  // Their number.
  size_t limit_count;
  // The caller's roles, for conditions.
  const struct floodweir_str *roles;
  // Their number.
  size_t role_count;
} floodweir_identity;

// A call to one of the file's `limiters`. Zero it, then set `size` and what you have.
typedef struct floodweir_call {
  // `sizeof(floodweir_call)`.
  size_t size;
  // Whom to charge.
  struct floodweir_str key;
  // Picks one of the limiter's `plans`.
  struct floodweir_str plan;
  // The customer's custom limit.
  struct floodweir_str limit;
  // NULL for the limiter's `cost`.
  const uint64_t *cost;
  // NULL for the limiter's `max-wait`.
  const uint64_t *max_wait_ns;
  // The customer's billing date, spelled as for floodweir_anchor_parse.
  struct floodweir_str anchor;
} floodweir_call;

// One key of a rule or limiter, and what you know of it. Get it from floodweir_rules_account, or
// zero it and then set `size` and what you have. Empty means absent.
typedef struct floodweir_account {
  // `sizeof(floodweir_account)`.
  size_t size;
  // A rule's key as records show it, such as "tenant=acme", or a limiter's key.
  struct floodweir_str key;
  // A plan's name, or the customer's custom limits. By default, those that it last used.
  struct floodweir_str plan;
  // The customer's billing date. Without it, a window that is in use keeps its end.
  struct floodweir_str anchor;
} floodweir_account;

// Where a key stands with one limit. It and its string are valid only during the callback.
typedef struct floodweir_key_state {
  // The limit.
  const char *limit;
  // The largest cost that it would pass now.
  uint64_t remaining;
  // The wait until all of it is available again.
  uint64_t reset_after_ns;
  // What is left of the key's ban; 0 if it has none.
  uint64_t banned_for_ns;
  // Whether the figures come from Redis.
  bool shared;
  // Whether they should have, and are only this node's.
  bool degraded;
  // The cost that counts against it, debt included. For `concurrent`, the permits that are held.
  uint64_t used;
  // What has been added to the current window.
  uint64_t granted;
  // When `reset_after_ns` is over, in Unix time.
  uint64_t resets_at_ns;
  // What is left of the key's pause; 0 if it has none.
  uint64_t paused_for_ns;
} floodweir_key_state;

// The record of a refusal.
typedef struct floodweir_refusal {
  // When, in Unix time.
  uint64_t time_ns;
  // Such as "ip=192.0.2.1", with secrets masked.
  const char *identity;
  // The rule's name.
  const char *rule;
  // The pattern that matched.
  const char *endpoint;
  // The limit that refused; empty if none did.
  const char *limit;
  // Its period.
  uint64_t window_ns;
  // How much of it the key had used.
  uint64_t used;
  // What the request would have cost.
  uint64_t cost;
  // As in a verdict.
  uint64_t retry_after_ns;
  // How many records `refusal-log` dropped before this one.
  uint64_t suppressed;
  // The rule's mode.
  enum floodweir_mode mode;
  // What the rule decided.
  enum floodweir_reason decision;
} floodweir_refusal;

// The news that a key has used a share of its quota. It comes once for each window, on one node.
typedef struct floodweir_quota_warning {
  // When, in Unix time.
  uint64_t time_ns;
  // Such as "tenant=acme", with secrets masked.
  const char *identity;
  // The rule's or limiter's name.
  const char *rule;
  // The plan whose quota it is; empty unless that has a name.
  const char *plan;
  // The quota, such as "1000/month".
  const char *limit;
  // The share, as `warn-at` has it.
  uint64_t percent;
  // What is left.
  uint64_t remaining;
  // When the quota starts over, in Unix time.
  uint64_t resets_at_ns;
} floodweir_quota_warning;

// Something to log. It and its strings are valid only during the callback.
typedef struct floodweir_event {
  // What it is about.
  enum floodweir_event_kind kind;
  // All of it as one line, escaped and with no secrets.
  const char *line;
  // NULL unless it is a refusal.
  const struct floodweir_refusal *refusal;
  // NULL unless it is a quota warning.
  const struct floodweir_quota_warning *quota_warning;
} floodweir_event;

// Receives one event. Like every callback here it runs on the calling thread before the function
// returns, may call the library, and must not throw or longjmp.
typedef void (*floodweir_event_visitor)(void *context, const struct floodweir_event *event);

// An identity that is often refused. It and its strings are valid only during the callback.
typedef struct floodweir_offender {
  // The rule that refuses it.
  const char *rule;
  // Such as "user=ann", with secrets masked.
  const char *identity;
  // About how often, from a sample.
  uint64_t count;
  // When it was last refused, in Unix time.
  uint64_t last_refused_ns;
} floodweir_offender;

// As floodweir_receipt, for a shared limiter.
typedef struct floodweir_shared_receipt {
  // Not for the caller to read.
  uint64_t opaque[8];
} floodweir_shared_receipt;

// A floodweir_decision of a shared limiter, and who made it.
typedef struct floodweir_answer {
  // Allowed, denied or too costly.
  enum floodweir_outcome outcome;
  // Who decided.
  enum floodweir_source source;
  // As in floodweir_decision.
  uint64_t remaining;
  // As in floodweir_decision.
  uint64_t retry_after_ns;
  // As in floodweir_decision.
  uint64_t reset_after_ns;
  // As in floodweir_decision.
  uint64_t delay_ns;
  // Empty unless the call was charged.
  struct floodweir_shared_receipt receipt;
} floodweir_answer;

// Fills in the credentials of a new connection. It runs on a thread of the library's, and may
// block. One fleet, or one set of rules, makes one call at a time.
typedef void (*floodweir_credentials_callback)(void *context,
                                               struct floodweir_credentials *credentials);

// Frees a callback's context. It may run on any thread.
typedef void (*floodweir_context_free)(void *context);

// A fleet's health. Later versions add fields at the end.
typedef struct floodweir_fleet_stats {
  // 1 while calls are decided without asking Redis; else 0.
  uint64_t breaker_open;
  // Live nodes last seen, this one included.
  uint64_t nodes;
  // Calls that are waiting for Redis.
  uint64_t in_flight;
  // Calls sent to Redis.
  uint64_t calls;
  // Denials repeated without asking it.
  uint64_t known_denials;
  // Calls decided by `on_failure`.
  uint64_t degraded;
  // Calls that failed or timed out.
  uint64_t errors;
  // Those that timed out.
  uint64_t timeouts;
  // Calls not sent because of `max-in-flight`.
  uint64_t shed;
  // Times that the breaker opened.
  uint64_t outages;
  // The median latency of recent calls.
  uint64_t latency_p50_ns;
  // Its 95th percentile.
  uint64_t latency_p95_ns;
  // Its 99th.
  uint64_t latency_p99_ns;
  // Charges paid from a lease.
  uint64_t leased;
} floodweir_fleet_stats;

// A shared limiter's settings. Zero it, then set `size`; 0 leaves a field at its default.
typedef struct floodweir_shared_options {
  // `sizeof(floodweir_shared_options)`.
  size_t size;
  // A floodweir_on_failure.
  size_t on_failure;
  // This node's share of the limit while Redis fails, up to 1. By default, the fleet's.
  double local_share;
  // About how many keys this process remembers, for outages and known denials.
  uint64_t max_keys;
  // A floodweir_lease.
  uint64_t lease;
} floodweir_shared_options;

// One part of an all-or-nothing shared check; its fields are those of floodweir_charge.
typedef struct floodweir_shared_charge {
  // A limiter of the fleet that is asked.
  const struct floodweir_shared *limiter;
  // The key's bytes.
  const void *key;
  // Their number.
  size_t key_len;
  // What to charge.
  uint64_t cost;
  // How far ahead a bucket may make a reservation.
  uint64_t max_wait_ns;
} floodweir_shared_charge;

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

// Sets the wall clock to `unix_ns`, as an operator would. No time passes: only calendar and fixed
// windows follow it.
enum floodweir_result floodweir_clock_set_wall(const struct floodweir_clock *clock,
                                               uint64_t unix_ns);

// Moves the clock forward by `ns`.
enum floodweir_result floodweir_clock_advance(const struct floodweir_clock *clock, uint64_t ns);

// Reads the clock.
enum floodweir_result floodweir_clock_now(const struct floodweir_clock *clock, uint64_t *unix_ns);

// Frees a clock. What was made with it goes on, at the time that it last showed.
void floodweir_clock_free(struct floodweir_clock *clock);

// Fills `options` with the defaults. `size` is `sizeof(floodweir_options)`.
enum floodweir_result floodweir_options_init(struct floodweir_options *options, size_t size);

// Makes a limiter. `limit` is `[algorithm] AMOUNT/PERIOD [burst B | queue Q]`, such as
// "100/s burst 200" or "sliding-log 5/15m"; a calendar limit, such as "1000/month"; or
// "concurrent N". `options` may be NULL, for the defaults.
enum floodweir_result floodweir_limiter_new(const char *limit,
                                            const struct floodweir_options *options,
                                            struct floodweir_limiter **limiter);

// Frees a limiter.
void floodweir_limiter_free(struct floodweir_limiter *limiter);

// Charges `cost` to a key if the limit allows it. Returns FLOODWEIR_OK for every outcome.
// A key is any bytes, of any length. A call that is not allowed changes nothing.
// Under `concurrent`, an allowed call holds `cost` permits until floodweir_limiter_release.
enum floodweir_result floodweir_limiter_check(const struct floodweir_limiter *limiter,
                                              const void *key,
                                              size_t key_len,
                                              uint64_t cost,
                                              struct floodweir_decision *decision);

// floodweir_limiter_check for callers that need only yes or no, which is quicker to work out.
// It gives no `delay_ns`, so a leaky bucket needs floodweir_limiter_check. It gives no receipt,
// so a call that would take permits of `concurrent` is an error.
enum floodweir_result floodweir_limiter_try_acquire(const struct floodweir_limiter *limiter,
                                                    const void *key,
                                                    size_t key_len,
                                                    uint64_t cost,
                                                    bool *allowed);

// The outcome that floodweir_limiter_check would give, with the key's figures as they stand.
// Changes and counts nothing.
enum floodweir_result floodweir_limiter_peek(const struct floodweir_limiter *limiter,
                                             const void *key,
                                             size_t key_len,
                                             uint64_t cost,
                                             struct floodweir_decision *decision);

// Gives a key its whole capacity back, drops its grant and ends its pause. Permits stay held.
enum floodweir_result floodweir_limiter_reset(const struct floodweir_limiter *limiter,
                                              const void *key,
                                              size_t key_len);

// Gives a charge back, never past the capacity nor into a later window, and empties the receipt.
// An empty receipt, or another limiter's, gives nothing.
enum floodweir_result floodweir_limiter_refund(const struct floodweir_limiter *limiter,
                                               struct floodweir_receipt *receipt);

// Releases the permits of a `concurrent` limit, and empties the receipt. Any other receipt, and
// its charge, stay as they are.
enum floodweir_result floodweir_limiter_release(const struct floodweir_limiter *limiter,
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

// Decides `count` calls, in order and each by itself, and writes a decision for each. The results
// are those of floodweir_limiter_check, also where a key repeats, in less time.
// `costs` has `count` items, or is NULL for a cost of 1 each. A bad key or cost charges nothing.
enum floodweir_result floodweir_limiter_check_many(const struct floodweir_limiter *limiter,
                                                   const struct floodweir_str *keys,
                                                   const uint64_t *costs,
                                                   size_t count,
                                                   struct floodweir_decision *decisions);

// floodweir_limiter_check_many for callers that need only yes or no, which is quicker to work out.
// As with floodweir_limiter_try_acquire, a call that would take permits of `concurrent` is an
// error. No permit is then held, and all of `allowed` is set to false.
enum floodweir_result floodweir_limiter_try_acquire_many(const struct floodweir_limiter *limiter,
                                                         const struct floodweir_str *keys,
                                                         const uint64_t *costs,
                                                         size_t count,
                                                         bool *allowed);

// Reads a billing date: "2027-01-31", or RFC 9557 as in "2027-01-31T09:00[Asia/Seoul]".
enum floodweir_result floodweir_anchor_parse(const char *date, struct floodweir_anchor *anchor);

// floodweir_limiter_check for a key with its own billing date, which replaces a calendar limit's
// `from` and `in`. If the date has changed, the key keeps its count until its next boundary.
enum floodweir_result floodweir_limiter_check_anchored(const struct floodweir_limiter *limiter,
                                                       const void *key,
                                                       size_t key_len,
                                                       uint64_t cost,
                                                       const struct floodweir_anchor *anchor,
                                                       struct floodweir_decision *decision);

// What a key has used. It charges nothing. `size` is `sizeof(floodweir_usage)`.
enum floodweir_result floodweir_limiter_usage(const struct floodweir_limiter *limiter,
                                              const void *key,
                                              size_t key_len,
                                              const struct floodweir_anchor *anchor,
                                              struct floodweir_usage *usage,
                                              size_t size);

// Adds `amount` to a key's current calendar or fixed window, even past the capacity. It lapses
// with the window. Under any other limit it is an error.
enum floodweir_result floodweir_limiter_grant(const struct floodweir_limiter *limiter,
                                              const void *key,
                                              size_t key_len,
                                              uint64_t amount,
                                              const struct floodweir_anchor *anchor);

// Holds a key's calls, waiting ones included, for up to 366 days. Pauses overlap, and do not add up.
enum floodweir_result floodweir_limiter_pause(const struct floodweir_limiter *limiter,
                                              const void *key,
                                              size_t key_len,
                                              uint64_t length_ns);

// What is left of a key's pause; 0 if it has none.
enum floodweir_result floodweir_limiter_paused_for(const struct floodweir_limiter *limiter,
                                                   const void *key,
                                                   size_t key_len,
                                                   uint64_t *left_ns);

// Writes every key's count, debt, grant and pause to a file, while calls go on. The file is
// replaced in one step, and only its owner can read it.
enum floodweir_result floodweir_limiter_save(const struct floodweir_limiter *limiter,
                                             const char *path);

// As floodweir_limiter_new, with the keys that floodweir_limiter_save wrote, or with none if there
// is no file. Time has passed for them since. A damaged file is an error, and is left as it is.
enum floodweir_result floodweir_limiter_load(const char *limit,
                                             const struct floodweir_options *options,
                                             const char *path,
                                             struct floodweir_limiter **limiter);

// Reads the counters, without scanning the table. `size` is `sizeof(floodweir_stats)`.
enum floodweir_result floodweir_limiter_stats(const struct floodweir_limiter *limiter,
                                              struct floodweir_stats *stats,
                                              size_t size);

// Writes the most denied keys, highest first and at most `capacity`, and their `count`.
enum floodweir_result floodweir_limiter_most_denied(const struct floodweir_limiter *limiter,
                                                    struct floodweir_key_count *keys,
                                                    size_t capacity,
                                                    size_t *count);

// Shows the keys of floodweir_limiter_most_denied, and when each was last denied.
enum floodweir_result floodweir_limiter_visit_most_denied(const struct floodweir_limiter *limiter,
                                                          void (*visit)(void *context,
                                                                        const struct floodweir_denied_key *key),
                                                          void *context);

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
// returns the refusal at once. Callers are served in order. Under `concurrent` it waits for
// permits, and refuses once the time is up.
enum floodweir_result floodweir_limiter_wait(const struct floodweir_limiter *limiter,
                                             const void *key,
                                             size_t key_len,
                                             uint64_t cost,
                                             uint64_t max_wait_ns,
                                             struct floodweir_decision *decision);

// Asks for a reservation, and says how long to sleep for it. It takes no place in the queue for
// permits, and sees no later pause: floodweir_limiter_begin_wait does both.
enum floodweir_result floodweir_limiter_reserve(const struct floodweir_limiter *limiter,
                                                const void *key,
                                                size_t key_len,
                                                uint64_t cost,
                                                uint64_t max_wait_ns,
                                                struct floodweir_turn *turn);

// Gives back a reservation if nobody has queued behind it, and empties the receipt.
enum floodweir_result floodweir_limiter_cancel(const struct floodweir_limiter *limiter,
                                               struct floodweir_receipt *receipt);

// floodweir_limiter_wait for event loops: it never blocks. Drive the wait as a ticket, with
// floodweir_wait_poll, and then take its decision.
enum floodweir_result floodweir_limiter_begin_wait(const struct floodweir_limiter *limiter,
                                                   const void *key,
                                                   size_t key_len,
                                                   uint64_t cost,
                                                   uint64_t max_wait_ns,
                                                   struct floodweir_wait **wait);

// As floodweir_ticket_poll. With FLOODWEIR_DONE, call floodweir_wait_decision.
enum floodweir_result floodweir_wait_poll(struct floodweir_wait *wait,
                                          struct floodweir_progress *progress);

// As floodweir_ticket_watch.
enum floodweir_result floodweir_wait_watch(struct floodweir_wait *wait,
                                           const struct floodweir_queue *queue,
                                           void *context);

// Says that the sleep which floodweir_wait_poll asked for is over.
enum floodweir_result floodweir_wait_resume(struct floodweir_wait *wait);

// Gives the decision of a wait that is done, once. Its delay has been served, and any permits are
// now yours to release.
enum floodweir_result floodweir_wait_decision(struct floodweir_wait *wait,
                                              struct floodweir_decision *decision);

// Frees a wait. Unless its decision was taken, it gives back its place, its reservation or its
// permits.
void floodweir_wait_free(struct floodweir_wait *wait);

// Makes a queue.
enum floodweir_result floodweir_queue_new(struct floodweir_queue **queue);

// A descriptor that is readable while the queue is not empty. Poll it; never read or close it.
enum floodweir_result floodweir_queue_fd(const struct floodweir_queue *queue, int *fd);

// Takes the context of the next watch that has fired, or NULL if there is none. Never blocks.
// Call it until NULL. The watch of a ticket or call that has been freed is skipped.
enum floodweir_result floodweir_queue_next(const struct floodweir_queue *queue, void **context);

// Frees a queue and closes its descriptor. Its watches never fire.
void floodweir_queue_free(struct floodweir_queue *queue);

// Borrows a string that ends with a NUL. NULL gives an empty one.
struct floodweir_str floodweir_cstr(const char *string);

// Loads the `floodweir:` block of a YAML file. `options` may be NULL. It works with Redis down.
// For a bad file, floodweir_last_error() has a line for each mistake, with its place and fix.
enum floodweir_result floodweir_rules_from_file(const char *path,
                                                const struct floodweir_rules_options *options,
                                                struct floodweir_rules **rules);

// As floodweir_rules_from_file, from text.
enum floodweir_result floodweir_rules_from_yaml(const char *yaml,
                                                size_t yaml_len,
                                                const struct floodweir_rules_options *options,
                                                struct floodweir_rules **rules);

// Replaces the rules in one step, while other threads use them. A rule keeps its state by name,
// and a bad file leaves the old rules running.
enum floodweir_result floodweir_rules_reload_file(const struct floodweir_rules *rules,
                                                  const char *path);

// As floodweir_rules_reload_file, from text.
enum floodweir_result floodweir_rules_reload_yaml(const struct floodweir_rules *rules,
                                                  const char *yaml,
                                                  size_t yaml_len);

// Saves the `state-file` now, as after a grant that must not be lost, and blocks until it is on
// disk. It does nothing if the rules have none.
enum floodweir_result floodweir_rules_save(const struct floodweir_rules *rules);

// Frees the rules, and saves their `state-file`. Their Redis thread is joined once their tickets
// are freed too.
void floodweir_rules_free(struct floodweir_rules *rules);

// Frees a verdict.
void floodweir_verdict_free(struct floodweir_verdict *verdict);

// Decides a request in one call. `identity` may be NULL, for an anonymous caller. It blocks while
// Redis answers, and while the request waits out its delay. It never learns how or when the
// request ends, so one that matches `count-status` or `concurrent` is an error: use
// floodweir_rules_begin for those.
enum floodweir_result floodweir_rules_check(const struct floodweir_rules *rules,
                                            const struct floodweir_request *request,
                                            const struct floodweir_identity *identity,
                                            struct floodweir_verdict **verdict);

// Begins a request whose caller is known, or anonymous if `identity` is NULL. Never blocks.
enum floodweir_result floodweir_rules_begin(const struct floodweir_rules *rules,
                                            const struct floodweir_request *request,
                                            const struct floodweir_identity *identity,
                                            struct floodweir_ticket **ticket);

// Begins a request before authentication, with the rules that need no identity. The others run
// at floodweir_ticket_identify. Never blocks.
enum floodweir_result floodweir_rules_begin_unidentified(const struct floodweir_rules *rules,
                                                         const struct floodweir_request *request,
                                                         struct floodweir_ticket **ticket);

// Whether this method and target need `form`: for a `param:` key, or for the `_method` of a POST.
enum floodweir_result floodweir_rules_reads_form(const struct floodweir_rules *rules,
                                                 const struct floodweir_request *request,
                                                 bool *reads);

// The client behind any trusted proxies, as an `ip` key has it: `192.0.2.1` or `2001:db8::/64`.
// It suits a named limiter's key. Free it with floodweir_string_free.
enum floodweir_result floodweir_rules_client_address(const struct floodweir_rules *rules,
                                                     const struct floodweir_request *request,
                                                     char **address);

// Charges one of the file's `limiters`, by name. It blocks, and refuses `count-status` and
// `concurrent`, as floodweir_rules_check does.
enum floodweir_result floodweir_rules_acquire(const struct floodweir_rules *rules,
                                              const char *name,
                                              const struct floodweir_call *call,
                                              struct floodweir_verdict **verdict);

// As floodweir_rules_acquire, with a ticket to refund, settle or release. Never blocks.
enum floodweir_result floodweir_rules_begin_acquire(const struct floodweir_rules *rules,
                                                    const char *name,
                                                    const struct floodweir_call *call,
                                                    struct floodweir_ticket **ticket);

// Blocks until the ticket has its verdict.
enum floodweir_result floodweir_ticket_wait(struct floodweir_ticket *ticket,
                                            struct floodweir_verdict **verdict);

// Says what the ticket is waiting for. Never blocks.
enum floodweir_result floodweir_ticket_poll(struct floodweir_ticket *ticket,
                                            struct floodweir_progress *progress);

// Puts `context` on the queue, once, when the ticket is worth polling again: at the latest when
// Redis's timeout or `max-wait` ends, and at once if it is not pending. It replaces an earlier
// watch.
enum floodweir_result floodweir_ticket_watch(struct floodweir_ticket *ticket,
                                             const struct floodweir_queue *queue,
                                             void *context);

// Says that the sleep which floodweir_ticket_poll asked for is over.
enum floodweir_result floodweir_ticket_resume(struct floodweir_ticket *ticket);

// Runs the rules that floodweir_rules_begin_unidentified left, once its verdict has allowed the
// request. Pass the same request, and NULL for an anonymous caller. Then wait or poll again.
// A refusal undoes the earlier charges.
enum floodweir_result floodweir_ticket_identify(struct floodweir_ticket *ticket,
                                                const struct floodweir_request *request,
                                                const struct floodweir_identity *identity);

// In place of floodweir_ticket_identify, says that authentication answers the request itself with
// `status`, and knows no caller. The request counts as an anonymous one from its address, and its
// password, if it has one, as a wrong one. Then wait or poll again, and if the verdict refuses,
// send that instead. Earlier charges stay, subject to `count-status`.
enum floodweir_result floodweir_ticket_unauthenticated(struct floodweir_ticket *ticket,
                                                       uint16_t status);

// Corrects the charge of the rules whose cost is `attr:ATTR` to what the request really cost.
enum floodweir_result floodweir_ticket_settle(struct floodweir_ticket *ticket,
                                              const char *attr,
                                              uint64_t actual_cost);

// Whether the ticket holds permits of a `concurrent` limit. If so, end or free it only once the
// response is complete or the client has gone.
enum floodweir_result floodweir_ticket_holds_permits(struct floodweir_ticket *ticket, bool *holds);

// Releases the permits of a ticket that has its verdict, and leaves it open, as for a cost that is
// known later. Ending, refunding and freeing release them too.
enum floodweir_result floodweir_ticket_release(struct floodweir_ticket *ticket);

// Ends the request with its response's status, for `count-status`; 0 keeps every charge.
// `actual_cost` may be NULL; else it settles a named limiter, or each cost that is an `attr:`.
// Never blocks. The ticket must still be freed.
enum floodweir_result floodweir_ticket_end(struct floodweir_ticket *ticket,
                                           uint16_t status,
                                           const uint64_t *actual_cost);

// Ends the request and gives back the charges that the ticket holds. It must still be freed.
enum floodweir_result floodweir_ticket_refund(struct floodweir_ticket *ticket);

// Frees a ticket, and releases its permits. Its charges stay, unless it was still waiting: then
// its reservation is given back.
void floodweir_ticket_free(struct floodweir_ticket *ticket);

// The account that a rule charges for this caller, with its plan and billing date. The rule's key
// must have an alternative that the caller alone fills, such as `tenant`. Each string has a NUL
// after it, and lives until floodweir_account_free.
enum floodweir_result floodweir_rules_account(const struct floodweir_rules *rules,
                                              const char *name,
                                              const struct floodweir_identity *identity,
                                              struct floodweir_account **account);

// Frees an account that floodweir_rules_account made.
void floodweir_account_free(struct floodweir_account *account);

// Shows where an account stands with each limit of a rule or limiter. It charges nothing, and
// blocks while Redis answers.
enum floodweir_result floodweir_rules_usage(const struct floodweir_rules *rules,
                                            const char *name,
                                            const struct floodweir_account *account,
                                            void (*visit)(void *context,
                                                          const struct floodweir_key_state *state),
                                            void *context);

// floodweir_rules_usage for a key with no billing date. `key` is as records show it
// ("ip=192.0.2.1"), or a limiter's key. `plan` may be "".
enum floodweir_result floodweir_rules_peek(const struct floodweir_rules *rules,
                                           const char *name,
                                           const char *key,
                                           const char *plan,
                                           void (*visit)(void *context,
                                                         const struct floodweir_key_state *state),
                                           void *context);

// Adds `amount` to the current window of an account's longest calendar or fixed window, even past
// the capacity. If `applied` is not NULL, it blocks to say whether there was room and Redis
// confirmed. After false it may still have been made, so read the usage before you try again.
enum floodweir_result floodweir_rules_grant(const struct floodweir_rules *rules,
                                            const char *name,
                                            const struct floodweir_account *account,
                                            uint64_t amount,
                                            bool *applied);

// Holds a key's calls, waiting ones included, for up to 366 days. `key` is as for
// floodweir_rules_peek. If `applied` is not NULL, it blocks to say whether Redis confirmed.
enum floodweir_result floodweir_rules_pause(const struct floodweir_rules *rules,
                                            const char *name,
                                            const char *key,
                                            uint64_t length_ns,
                                            bool *applied);

// Gives a key its whole capacity back under a rule or limiter, drops its grant, and lifts its ban
// and its pause. If `applied` is not NULL, it blocks to say whether Redis confirmed.
enum floodweir_result floodweir_rules_reset(const struct floodweir_rules *rules,
                                            const char *name,
                                            const char *key,
                                            bool *applied);

// Hands over the events since the last call, oldest first. At most 1,024 are kept, so call it
// about once a second.
enum floodweir_result floodweir_rules_drain_events(const struct floodweir_rules *rules,
                                                   floodweir_event_visitor visit,
                                                   void *context);

// Gives `adaptive` rules their signals; call it about once a second. Each may be NULL, if
// unknown. `cpu` goes from 0 to 1.
enum floodweir_result floodweir_rules_report(const struct floodweir_rules *rules,
                                             const double *cpu,
                                             const double *queue,
                                             const double *in_flight);

// This process's metrics, as Prometheus text. Free it with floodweir_string_free.
enum floodweir_result floodweir_rules_prometheus(const struct floodweir_rules *rules, char **text);

// Which rules, keys and costs a request would match, as text for people. It charges nothing.
// `identity` may be NULL. Free the text with floodweir_string_free.
enum floodweir_result floodweir_rules_explain(const struct floodweir_rules *rules,
                                              const struct floodweir_request *request,
                                              const struct floodweir_identity *identity,
                                              char **text);

// Shows the identities that this process refuses most, highest first.
enum floodweir_result floodweir_rules_top_refused(const struct floodweir_rules *rules,
                                                  void (*visit)(void *context,
                                                                const struct floodweir_offender *offender),
                                                  void *context);

// Whether the call was refused only because Redis failed and this node's share is used up. It then
// asks for a wait of at most 5 s. False for NULL.
bool floodweir_answer_is_degraded_refusal(const struct floodweir_answer *answer);

// Whether the call was refused because its key is paused. False for NULL.
bool floodweir_answer_is_paused(const struct floodweir_answer *answer);

// Makes a provider. Fleets and rules keep using `context` after the provider is freed, and a
// callback that is slow may outlast them too. `free_context`, which may be NULL, is called once
// nothing uses it.
enum floodweir_result floodweir_credentials_provider_new(floodweir_credentials_callback callback,
                                                         void *context,
                                                         floodweir_context_free free_context,
                                                         struct floodweir_credentials_provider **provider);

// Frees a provider.
void floodweir_credentials_provider_free(struct floodweir_credentials_provider *provider);

// Sets `username`, `password`, `sentinel-username`, `sentinel-password`, `tls-ca`, `tls-cert` or
// `tls-key`, in place of the setting of that name. After an error, the connection is not made.
enum floodweir_result floodweir_credentials_set(struct floodweir_credentials *credentials,
                                                const char *name,
                                                const char *value);

// Gives up this attempt to connect. `message` is logged as the cause of the outage.
enum floodweir_result floodweir_credentials_fail(struct floodweir_credentials *credentials,
                                                 const char *message);

// Connects to Redis, and succeeds even if it is down. `url` and the settings are spelled as in the
// `redis:` block of a rules file: "redis://localhost:6379", and such as `timeout` and "20ms".
enum floodweir_result floodweir_fleet_new(const char *url,
                                          const struct floodweir_field *settings,
                                          size_t setting_count,
                                          struct floodweir_fleet **fleet);

// As floodweir_fleet_new, with a provider that is asked for each new connection. It may be NULL.
enum floodweir_result floodweir_fleet_new_with_credentials(const char *url,
                                                           const struct floodweir_field *settings,
                                                           size_t setting_count,
                                                           const struct floodweir_credentials_provider *provider,
                                                           struct floodweir_fleet **fleet);

// Blocks until Redis is in use, for at most `max_wait_ns`, and says whether it is.
enum floodweir_result floodweir_fleet_wait_connected(const struct floodweir_fleet *fleet,
                                                     uint64_t max_wait_ns,
                                                     bool *connected);

// Reads the fleet's health, without asking Redis. `size` is `sizeof(floodweir_fleet_stats)`.
enum floodweir_result floodweir_fleet_health(const struct floodweir_fleet *fleet,
                                             struct floodweir_fleet_stats *stats,
                                             size_t size);

// Hands over the starts and ends of outages since the last call. The latest 64 are kept.
enum floodweir_result floodweir_fleet_drain_events(const struct floodweir_fleet *fleet,
                                                   floodweir_event_visitor visit,
                                                   void *context);

// Frees a fleet. Its thread is joined once its limiters are freed too.
void floodweir_fleet_free(struct floodweir_fleet *fleet);

// Makes a shared limiter, with no I/O. `name` identifies its state in Redis, so an edited `limit`
// keeps what keys have used. `options` may be NULL.
enum floodweir_result floodweir_shared_new(const struct floodweir_fleet *fleet,
                                           const char *name,
                                           const char *limit,
                                           const struct floodweir_shared_options *options,
                                           struct floodweir_shared **limiter);

// Frees a shared limiter. Its state stays in Redis until it expires.
void floodweir_shared_free(struct floodweir_shared *limiter);

// As floodweir_limiter_check. It blocks for at most the fleet's timeout, and a failure of Redis
// is no error: see the answer's `source`. Event loops use floodweir_fleet_check_all.
enum floodweir_result floodweir_shared_check(const struct floodweir_shared *limiter,
                                             const void *key,
                                             size_t key_len,
                                             uint64_t cost,
                                             struct floodweir_answer *answer);

// As floodweir_limiter_peek. It blocks as floodweir_shared_check does.
enum floodweir_result floodweir_shared_peek(const struct floodweir_shared *limiter,
                                            const void *key,
                                            size_t key_len,
                                            uint64_t cost,
                                            struct floodweir_answer *answer);

// As floodweir_shared_check, but the call may get a reservation up to `max_wait_ns` ahead, and no
// later even in a leaky bucket's queue. If it is allowed, sleep for `delay_ns` and then go ahead.
enum floodweir_result floodweir_shared_reserve(const struct floodweir_shared *limiter,
                                               const void *key,
                                               size_t key_len,
                                               uint64_t cost,
                                               uint64_t max_wait_ns,
                                               struct floodweir_answer *answer);

// As floodweir_limiter_cancel. If `applied` is not NULL, it blocks to say whether Redis was told.
enum floodweir_result floodweir_shared_cancel(const struct floodweir_shared *limiter,
                                              struct floodweir_shared_receipt *receipt,
                                              bool *applied);

// As floodweir_limiter_refund. If `applied` is not NULL, it blocks to say whether that worked.
enum floodweir_result floodweir_shared_refund(const struct floodweir_shared *limiter,
                                              struct floodweir_shared_receipt *receipt,
                                              bool *applied);

// As floodweir_limiter_release. It never blocks. Until then, this node renews the permits in Redis.
enum floodweir_result floodweir_shared_release(const struct floodweir_shared *limiter,
                                               struct floodweir_shared_receipt *receipt);

// As floodweir_limiter_settle. If `applied` is not NULL, it blocks to say whether that worked.
enum floodweir_result floodweir_shared_settle(const struct floodweir_shared *limiter,
                                              struct floodweir_shared_receipt *receipt,
                                              uint64_t actual_cost,
                                              bool *applied);

// As floodweir_limiter_reset. If `applied` is not NULL, it blocks to say whether that worked.
enum floodweir_result floodweir_shared_reset(const struct floodweir_shared *limiter,
                                             const void *key,
                                             size_t key_len,
                                             bool *applied);

// Changes the limit that this process asks Redis to apply, keeping what each key has used.
enum floodweir_result floodweir_shared_set_limit(const struct floodweir_shared *limiter,
                                                 const char *limit);

// Starts to make all `count` charges or none, in one round trip. Never blocks.
enum floodweir_result floodweir_fleet_check_all(const struct floodweir_fleet *fleet,
                                                const struct floodweir_shared_charge *charges,
                                                size_t count,
                                                struct floodweir_pending **pending);

// As floodweir_fleet_check_all, but changes nothing.
enum floodweir_result floodweir_fleet_peek_all(const struct floodweir_fleet *fleet,
                                               const struct floodweir_shared_charge *charges,
                                               size_t count,
                                               struct floodweir_pending **pending);

// The number of charges in the call.
enum floodweir_result floodweir_pending_count(struct floodweir_pending *pending, size_t *count);

// Whether floodweir_pending_wait would return at once, as it does for a known denial.
enum floodweir_result floodweir_pending_is_ready(struct floodweir_pending *pending, bool *ready);

// Puts `context` on the queue, once, when the call is ready: at the latest when the fleet's
// timeout ends. It replaces an earlier watch.
enum floodweir_result floodweir_pending_watch(struct floodweir_pending *pending,
                                              const struct floodweir_queue *queue,
                                              void *context);

// Blocks until the call is ready, and writes an answer for each of its `count` charges, once.
// `refused_by` is `count` if all passed, else the index of the refusal with the longest wait.
enum floodweir_result floodweir_pending_wait(struct floodweir_pending *pending,
                                             struct floodweir_answer *answers,
                                             size_t count,
                                             size_t *refused_by);

// Frees a call, ready or not. Its charges stay, but the permits of answers that were not read
// are released.
void floodweir_pending_free(struct floodweir_pending *pending);

// As floodweir_limiter_check_anchored. It blocks as floodweir_shared_check does.
enum floodweir_result floodweir_shared_check_anchored(const struct floodweir_shared *limiter,
                                                      const void *key,
                                                      size_t key_len,
                                                      uint64_t cost,
                                                      const struct floodweir_anchor *anchor,
                                                      struct floodweir_answer *answer);

// As floodweir_limiter_usage. It blocks as floodweir_shared_check does.
enum floodweir_result floodweir_shared_usage(const struct floodweir_shared *limiter,
                                             const void *key,
                                             size_t key_len,
                                             const struct floodweir_anchor *anchor,
                                             struct floodweir_usage *usage,
                                             size_t size);

// As floodweir_limiter_grant. If `applied` is not NULL, it blocks to say whether Redis confirmed.
// After false the grant may still have been made, so read the usage before you try again.
enum floodweir_result floodweir_shared_grant(const struct floodweir_shared *limiter,
                                             const void *key,
                                             size_t key_len,
                                             uint64_t amount,
                                             const struct floodweir_anchor *anchor,
                                             bool *applied);

// As floodweir_limiter_pause, on every node. If `applied` is not NULL, it blocks to say whether
// Redis confirmed; if not, the pause may hold on this node alone.
enum floodweir_result floodweir_shared_pause(const struct floodweir_shared *limiter,
                                             const void *key,
                                             size_t key_len,
                                             uint64_t length_ns,
                                             bool *applied);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* FLOODWEIR_H */

#ifdef FLOODWEIR_ENGINE_ONLY
#include "floodweir/engine_only.h"
#endif
