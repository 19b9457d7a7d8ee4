-- Runs a batch of calls in order, and answers each item with its state. wire.rs describes both layouts.
local CHECK, PEEK, REFUND, OVERDRAW = 1, 2, 3, 4
local FITS, CHARGED, REFUSED, BANNED = 0, 1, 2, 3
local ITEM, REPLY = '<I4I4I4I4I4ddd', '<Bddddd'

local specs = {}
for i = 1, spec_count do
  local kind, queues, amount, period, capacity, steps
  kind, queues, amount, period, capacity, steps, at = unpack_from('<BBdddI4', input, at)
  local spec = {
    kind = kind,
    queues = queues == 1,
    amount = amount,
    period = period,
    capacity = capacity,
    algorithm = algorithm_of(kind),
  }
  if steps > 0 then
    spec.durations = {}
    for step = 1, steps do
      spec.durations[step], at = unpack_from('<d', input, at)
    end
  end
  specs[i] = spec
end

local replies, replied = { pack('<d', now) }, 1

local function reply(status, figure, s)
  replied = replied + 1
  local y = status == REFUSED and s.room_at or s.y
  replies[replied] = pack(REPLY, status, figure, s.amount, s.x, y, s.z)
end

-- Only a bucket can promise a later turn. A window's caller has to come back for it.
local function passes(spec, s, cost, wait)
  return cost <= spec.capacity and spec.algorithm.fits(s, cost, spec.kind == BUCKET and wait or 0)
end

-- The common call: one limit and no ban.
local function decide_one(charging)
  local spec, key, entries, _, _, cost, wait, _, next_at = unpack_from(ITEM, input, at)
  at, spec = next_at, specs[spec]
  local s, status = load(key, spec, entries), FITS
  if cost > 0 and not passes(spec, s, cost, wait) then
    status = REFUSED
  elseif charging then
    status = CHARGED
    charge(s, cost)
  end
  reply(status, cost, s)
end

-- Any call. A ban is an item ahead of the charges that it guards, and its cost is the strikes that the node gathered.
local function decide(charging, count)
  local items, need, refused = {}, {}, {}
  for i = 1, count do
    local spec, key, entries, ban, group, cost, wait, _, next_at = unpack_from(ITEM, input, at)
    at, need[key] = next_at, (need[key] or 0) + cost
    items[i] = {
      spec = specs[spec],
      key = key,
      entries = entries,
      ban = ban,
      group = group,
      cost = cost,
      wait = wait,
      status = FITS,
    }
  end

  for _, item in ipairs(items) do
    local spec, cost, wait = item.spec, need[item.key], item.wait
    if spec.durations then
      item.ends, item.count = read_ban(item.ban)
      if item.cost > 0 and item.ends <= now then
        strike(item, item.cost)
      end
    else
      local guard, s = items[item.ban], load(item.key, spec, item.entries)
      if guard and guard.ends > now then
        item.status, refused[item.group] = BANNED, true
      elseif cost > 0 and not passes(spec, s, cost, wait) then
        item.status, refused[item.group] = REFUSED, true
        -- A denial that the caller will wait out is no strike.
        if guard and not (wait > 0 and cost <= spec.capacity and spec.algorithm.fits(s, cost, wait)) then
          guard.struck = true
        end
      end
    end
  end

  if charging then
    for _, item in ipairs(items) do
      if item.struck then
        strike(item, 1)
      elseif not (item.spec.durations or refused[0] or refused[item.group]) then
        item.status = CHARGED
        charge(load(item.key, item.spec, item.entries), item.cost)
      end
    end
  end

  for _, item in ipairs(items) do
    if item.spec.durations and item.ends > now then
      reply(BANNED, item.ends, { amount = item.count, x = item.began and 1 or 0, y = 0, z = 0 })
    else
      reply(item.status, need[item.key], load(item.key, item.spec, item.entries))
    end
  end
end

local function adjust(verb)
  local spec, key, entries, ban, _, cost, mark, mark_part, next_at = unpack_from(ITEM, input, at)
  at, spec = next_at, specs[spec]
  local s
  if verb == REFUND then
    s = load(key, spec, entries)
    spec.algorithm.refund(s, cost, mark, mark_part)
    s.dirty = true
  elseif verb == OVERDRAW then
    s = load(key, spec, entries)
    charge(s, cost)
  else
    forget(key, entries)
    if ban > 0 then
      forget(ban, 0)
    end
    s = load(key, spec, entries)
  end
  reply(FITS, 0, s)
end

local size = #input
while at <= size do
  local verb, plain, count
  verb, plain, count, at = unpack_from('<BBI4', input, at)
  if verb > PEEK then
    adjust(verb)
  elseif plain == 1 then
    decide_one(verb == CHECK)
  else
    decide(verb == CHECK, count)
  end
end

for key, s in pairs(states) do
  if s.dirty then
    save(key, s)
  end
end
return table.concat(replies)
