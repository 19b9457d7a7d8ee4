-- Decoding a value into its records and notes, and saving it. A run saves each value that has changed once, at its end.
-- A clock that goes back by no more than this stands still until it has caught up.
local LONGEST_STANDSTILL = 5000000
-- Past this many, records that owe nothing are dropped.
local MOST_RECORDS = 16

local function empty_record(v, limit)
  local r = limit.algorithm.new(limit, 0, 0, 0, 0)
  r.value = v
  return r
end

-- Makes a value the one in hand. Here and elsewhere a leading nil reserves a place, as growing a table is slow.
local function open(key)
  local v = values[key]
  if v then
    now = v.now
    return v
  end
  local bytes = stored[key]
  if not bytes or #bytes % RECORD_SIZE ~= HEADER_SIZE then
    v = { nil, key = KEYS[key], now = clock, created = clock, skew = 0, expires = 0, is_new = true, changed = false }
    values[key], now = v, clock
    return v
  end
  local created, written, skew, expires, from = unpack_from(HEADER, bytes)
  v = { nil, key = KEYS[key], now = clock + skew, created = created, skew = skew, expires = expires, changed = false }
  while from < #bytes do
    local limit, charged_at, a, b, c, d
    limit, charged_at, a, b, c, d, from = unpack_from(RECORD, bytes, from)
    limit = limit_of(limit)
    if limit.algorithm then
      local r = limit.algorithm.new(limit, a, b, c, d)
      v[#v + 1], r.charged_at, r.value = r, charged_at, v
    else
      v.notes = v.notes or {}
      v.notes[#v.notes + 1] = { limit = limit, expires = charged_at, a, b, c, d }
    end
  end
  values[key], now = v, v.now
  if now < written or skew > 0 then
    modules.clock_steps(v, written)
  end
  return v
end

-- After Redis's clock has stepped back, a value goes on from its own last time, until it owes nothing.
function makers.clock_steps()
  return function(v, written)
    if now < written - LONGEST_STANDSTILL then
      v.skew, v.changed = written - clock, true
    end
    now = max(now, written)
    local owes = v.skew == 0 or v.notes
    for _, r in ipairs(v) do
      owes = owes or r.limit.algorithm.ends(r) > now
    end
    if not owes then
      for i, r in ipairs(v) do
        v[i] = empty_record(v, r.limit)
      end
      v.created, v.expires, v.skew, now = 0, v.expires - v.skew, 0, clock
    end
    v.now = now
  end
end

-- The note that expires with the key's pause, if it is paused.
local function pause_of(v)
  for _, note in ipairs(v.notes) do
    if note.limit.kind == PAUSE and note.expires > now then
      return note
    end
  end
end

local function save(v)
  local expires, has_entries, body = v.expires, v.has_entries, ''
  now = v.now
  for i = 1, #v do
    local r = v[i]
    local ends = expiry_of(r)
    if ends > now or #v <= MOST_RECORDS then
      body = body .. pack(RECORD, r.limit.bytes, r.charged_at, r.limit.algorithm.fields(r))
      expires, has_entries = ends > expires and ends or expires, has_entries or (r.held and r.oldest < r.newest)
    end
  end
  for _, note in ipairs(v.notes or NONE) do
    if note.expires > now then
      body = body .. pack(RECORD, note.limit.bytes, note.expires, unpack(note))
      expires = max(expires, note.expires)
    end
  end
  local _, ttl = write(v.key, v.created, v.skew, expires, body)
  if has_entries then
    redis.pcall('PEXPIRE', v.key .. ':log', ttl)
  end
end
