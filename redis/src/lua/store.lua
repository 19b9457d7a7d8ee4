-- Reading and writing states. A run reads all its keys with one command, and writes each key that changed once.
-- docs/redis.md describes the stored format, which later releases must keep reading.
local RECORD, RECORD_SIZE, MOST_RECORDS = '<Bddddd', 41, 4

local stored = {}
if #KEYS <= 4000 then
  stored = call('MGET', unpack(KEYS))
else
  for key = 1, #KEYS do
    stored[key] = call('MGET', KEYS[key])[1]
  end
end

local algorithms, states = {}, {}

local function algorithm_of(kind)
  algorithms[kind] = algorithms[kind] or makers[kind]()
  return algorithms[kind]
end

local function is_of(spec, kind, amount, period, z)
  return kind == spec.kind
    and period == spec.period
    and (kind ~= BUCKET or (amount == spec.amount and z == spec.capacity))
end

-- The key was last used under another limit: start from what that has used. The other limit's record stays behind
-- this one while it owes something, or else old and new nodes in a rolling deploy would refill each other.
local function adopt(s, value)
  local spec, latest, others = s.spec, nil, {}
  local found = false
  for from = 1, min(#value / RECORD_SIZE, MOST_RECORDS) * RECORD_SIZE, RECORD_SIZE do
    local kind, amount, period, x, y, z = unpack_from(RECORD, value, from)
    if is_of(spec, kind, amount, period, z) then
      s.amount, s.x, s.y, s.z, found = amount, x, y, z, true
    elseif makers[kind] then
      local other = { spec = { amount = amount, period = period, capacity = z }, amount = amount, x = x, y = y, z = z }
      local algorithm = algorithm_of(kind)
      algorithm.advance(other)
      if from == 1 then
        latest = min(algorithm.used(other), spec.capacity)
      end
      if algorithm.ends(other) > now and #others < MOST_RECORDS - 1 then
        others[#others + 1] = string.sub(value, from, from + RECORD_SIZE - 1)
        s.others_end = max(s.others_end or 0, algorithm.ends(other))
      end
    end
  end
  s.others = table.concat(others)
  local algorithm = spec.algorithm
  algorithm.advance(s)
  if latest then
    -- Both counts are rounded up, so a difference of one may be none.
    local missing = latest - algorithm.used(s)
    if missing > (found and 1 or 0) then
      algorithm.charge(s, missing)
    end
    s.dirty = true
  end
end

local function save(key, s)
  local spec = s.spec
  local ends = spec.algorithm.ends(s)
  local value = pack(RECORD, spec.kind, s.amount, spec.period, s.x, s.y, s.z)
  if s.entries and ends > now then
    call('PEXPIRE', s.entries, ttl_until(ends))
  end
  if s.others_end then
    value, ends = value .. s.others, max(ends, s.others_end)
  end
  call('SET', KEYS[key], value, 'PX', ttl_until(ends))
  stored[key] = value
end

local function load(key, spec, entries)
  local s = states[key]
  if s then
    if s.spec == spec then
      return s
    elseif s.dirty then
      save(key, s)
    end
  end
  s = { spec = spec, entries = KEYS[entries], amount = spec.amount, x = 0, y = 0, z = 0, dirty = false }
  states[key] = s
  local value = stored[key]
  if value and #value % RECORD_SIZE == 0 and #value > 0 then
    local kind, amount, period, x, y, z = unpack_from(RECORD, value)
    if #value > RECORD_SIZE or not is_of(spec, kind, amount, period, z) then
      adopt(s, value)
      return s
    end
    s.amount, s.x, s.y, s.z = amount, x, y, z
  end
  spec.algorithm.advance(s)
  return s
end

local function charge(s, cost)
  if cost > 0 then
    s.spec.algorithm.charge(s, cost)
    s.dirty = true
  end
end

local function forget(key, entries)
  call('UNLINK', KEYS[key], KEYS[entries] or KEYS[key])
  stored[key], states[key] = false, nil
end
