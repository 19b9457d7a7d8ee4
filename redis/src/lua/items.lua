-- The layout of a run's input and of its reply. After the plans come the calls, each a verb and its items.
local CHECK_ONE, CHECK_ALL = 1, 2
-- The group of an item that is a ban.
local IS_BAN = 2 ^ 32 - 1
local ITEM, ITEM_SIZE, STATE = '<I4I4I4I4BBBBddddI4', 56, '<Bdddd'
-- What an item's reply says of it, and of each of its limits.
local CHARGED, BAN_BEGAN, LEASES_OUT, PAUSED = 1, 2, 4, 8
local FITS, REFUSED, STAYS = 0, 1, 2

-- A plan is a list of limits. What follows them in the input is read only when it is needed.
local plans = {}
for i = 1, plan_count do
  local age, count, rest_size
  age, count, rest_size, at = unpack_from('<dBI4', input, at)
  local plan = { age = age, rest_size = rest_size }
  for k = 1, count do
    plan[k], at = limit_of(sub(input, at, at + LIMIT_SIZE - 1)), at + LIMIT_SIZE
    if plan[k].anchor or plan[k].kind == PERMITS then
      plan.has_permits, plan.has_dates = not plan[k].anchor, plan[k].anchor
    end
    plan.has_log = plan.has_log or plan[k].kind == LOG
  end
  plans[i], plan.rest_at, at = plan, at, at + rest_size
end

local size, replies, replied = #input, {}, 0

-- The dates that an item has for its calendar limits, and where they end.
local function read_dates(plan, from)
  local found = {}
  for _, limit in ipairs(plan) do
    if limit.anchor then
      local a, b, c, is_own
      a, b, c, is_own, from = unpack_from('<dddd', input, from)
      found[is_own == 1 and limit.period or limit] = { a, b, c }
    end
  end
  return found, from
end

-- A charge under a plan that its own node has replaced is noted with a negative time, and does not undo the edit.
local function time_of_charge(plan)
  return plan.age < HORIZON and now or -now
end

-- For a log, the node also needs to know when only `level` of it will be left.
local function state_of(status, r, level)
  if r.held then
    local time = r.limit.algorithm.time_of_level(r, level and level >= 0 and level or r.held)
    return pack(STATE, status, r.held, r.oldest, r.newest, time)
  end
  return pack(STATE, status, r.limit.algorithm.fields(r))
end
