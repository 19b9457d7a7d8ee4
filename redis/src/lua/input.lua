#!lua
-- The files of this folder, but nodes.lua, are joined into one script. wire/encode.rs gives their order, and the layout of
-- the input and the reply. The script decides and stores; the node works out every figure.
--
-- The first line makes Redis refuse the script before it starts when it could not write (out of memory, or a replica),
-- so a run is never half done. Lua's numbers are doubles: every number here is a whole one below 2^53, times are Unix
-- microseconds, and numbers cross the wire and rest in Redis as packed doubles, never as text.

local call, pack, unpack_from, format, sub = redis.call, struct.pack, struct.unpack, string.format, string.sub
local floor, ceil, min, max = math.floor, math.ceil, math.min, math.max

local EXACT = 2 ^ 52
-- Debt ends here at the latest, in the year 2255.
local HORIZON = 9e15
local BUCKET, LEAKY, FIXED, CALENDAR, COUNTER, LOG, PERMITS = 66, 81, 70, 68, 67, 76, 80
local BAN, PAUSE, LEASE, WRITE_BACK, HOLDER = 88, 83, 72, 87, 78
local LIMIT, LIMIT_SIZE = '<BBI4dBBI4I4dd', 40
-- The plan of a customer's own limits, and the pool of a ban's refusals.
local OWN, REFUSALS = 1, 1
local NONE = {}

local input = ARGV[1]
local clock, value_count, plan_count, at = unpack_from('<dI4I4', input)
-- A test's clock may stand still, so its keys must not expire by the server's.
local ttl_margin = 86400000
if clock < 0 then
  local time = call('TIME')
  clock, ttl_margin = time[1] * 1000000 + time[2], 1000
end
-- The time of the value in hand, which never goes back.
local now = clock
-- The ends of three windows of each calendar limit in hand. Those of a key's own anchor are under the period instead.
local dates = NONE

-- The quotient and remainder of x * y / d, for d below 2^46. The remainder is always exact.
local function mul_div(x, y, d)
  local product = x * y
  if product < EXACT then
    local rest = product % d
    return (product - rest) / d, rest
  end
  -- Long multiplication, five bits of x at a time.
  local small = math.fmod(y, d)
  local quotient, rest, left = 0, 0, x
  for shift = 50, 0, -5 do
    local digit = floor(left / 2 ^ shift)
    left = left - digit * 2 ^ shift
    local sum = rest * 32 + digit * small
    rest = sum % d
    quotient = quotient * 32 + (sum - rest) / d
  end
  return quotient + x * ((y - small) / d), rest
end

-- Redis runs all of this file for each call, so what a run may not need is made only when it is first used.
local makers = {}
local modules = setmetatable({}, {
  __index = function(made, name)
    made[name] = makers[name]()
    return made[name]
  end,
})

-- A record is a limit and a key's state under it. The limit's algorithm has these functions on records:
--   new(limit, a, b, c, d), fields(r)   to and from the four numbers that are stored; all zeros owe nothing
--   ends(r)                             when it owes nothing
--   advance(r)                          brings it up to now, which the functions below need
--   fits(r, need, wait, only)           whether a call gets a turn within the wait
--   charge(r, cost, need)               adds the cost at its turn or, with no need, whether or not it fits
--   refund(r, cost, mark, nanos, order) gives back the charge after which the key would have recovered at the mark
--   take_back(r, cost)                  gives back a charge that was made under another limit
--   used(r, time), set_used(r, used, debt, time)
local ALGORITHMS = {
  [BUCKET] = 'bucket',
  [LEAKY] = 'bucket',
  [FIXED] = 'window',
  [CALENDAR] = 'window',
  [COUNTER] = 'window',
  [LOG] = 'log',
  [PERMITS] = 'permits',
}

local limits = {}

local function limit_of(bytes)
  local limit = limits[bytes]
  if not limit then
    local kind, _, pool, period, rank, siblings, plan, family, amount, capacity = unpack_from(LIMIT, bytes)
    limit = {
      bytes = bytes,
      kind = kind,
      -- Limits with one slot share a key's usage.
      slot = sub(bytes, 2, 14),
      pool = pool,
      period = period,
      rank = rank,
      siblings = siblings,
      plan = plan,
      family = family,
      amount = amount,
      -- A calendar has its anchor in place of the capacity.
      capacity = kind == CALENDAR and amount or capacity,
      anchor = kind == CALENDAR and sub(bytes, -8),
      algorithm = ALGORITHMS[kind] and modules[ALGORITHMS[kind]],
    }
    limits[bytes] = limit
  end
  return limit
end
