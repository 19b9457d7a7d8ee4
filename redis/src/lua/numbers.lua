#!lua
-- The files of this folder, but nodes.lua, are joined into one script (see wire.rs).
--
-- The first line makes Redis refuse the script before it starts when it could not write (out of memory, or a replica),
-- so a run is never half done. Lua's numbers are doubles: every number here is a whole one below 2^53, times are Unix
-- microseconds, and numbers cross the wire and rest in Redis as packed doubles, never as text.

local call, pack, unpack_from, format = redis.call, struct.pack, struct.unpack, string.format
local floor, ceil, min, max = math.floor, math.ceil, math.min, math.max

local EXACT = 2 ^ 52
-- Debt ends here at the latest, in the year 2255.
local HORIZON = 9e15

local input = ARGV[1]
local now, spec_count, at = unpack_from('<dI4', input)
-- A test's clock may stand still, so its keys must not expire by the server's.
local ttl_margin = 86400000
if now < 0 then
  local time = call('TIME')
  now, ttl_margin = time[1] * 1000000 + time[2], 1000
end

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

local function ttl_until(time)
  local left = time > now and time - now or 0
  local millis = (left - left % 1000) / 1000 + ttl_margin
  -- The first is much the faster, and may have only 32 bits.
  return format(millis < 2 ^ 31 and '%d' or '%.0f', millis)
end

-- Each algorithm is a set of functions on a state s = {spec, amount, x, y, z}, made only when a run needs it:
--   advance(s)                   brings the state up to now; a new state has x, y and z at 0
--   fits(s, cost, wait)          whether the cost passes within the wait
--   charge(s, cost)              adds the cost, even past the capacity
--   refund(s, cost, mark, part)  gives back a charge; the mark and its part say which
--   used(s), ends(s)             the cost that still counts, and when none will
local BUCKET, FIXED, COUNTER, LOG, BAN = 66, 70, 67, 76, 88
local makers = {}
