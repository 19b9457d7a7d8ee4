-- What is stored. A value is all that one rule knows of one key: a list of records, and notes beside them. A run reads all
-- its values with one command. docs/redis.md has the format.
local HEADER, HEADER_SIZE, RECORD, RECORD_SIZE = '<dddd', 32, '<c40ddddd', 80

-- The values' bytes, and the values that have been decoded.
local stored, values = {}, {}
if value_count <= 4000 then
  stored = call('MGET', unpack(KEYS, 1, value_count))
else
  for key = 1, value_count do
    stored[key] = call('MGET', KEYS[key])[1]
  end
end

-- Notes are bans, pauses, leases, nodes' permits, and the marks of write-backs and restores. Each is four numbers, which
-- are forgotten at a time.
local function add_note(v, limit, expires, a, b, c, d)
  v.notes = v.notes or {}
  v.notes[#v.notes + 1], v.changed = { limit = limit, expires = expires, a, b, c, d }, true
  return v.notes[#v.notes]
end

-- Until when a record has to be kept.
local function expiry_of(r)
  local ends = r.limit.algorithm.ends(r)
  -- The windows of a debt may be longer than the mean.
  return r.limit.anchor and r.carry > 0 and ends + floor(r.limit.period / 8) or ends
end

-- Returns the bytes, and their time to live.
local function write(key, created, skew, expires, body)
  -- A value never expires sooner than it was to, or a node would take a refund for a loss and restore the count.
  local left = expires > now and expires - now or 0
  local millis = (left - left % 1000) / 1000 + ttl_margin
  -- The first is much the faster, and may have only 32 bits.
  local ttl, bytes =
    format(millis < 2 ^ 31 and '%d' or '%.0f', millis), pack(HEADER, created, now, skew, expires) .. body
  call('SET', key, bytes, 'PX', ttl)
  return bytes, ttl
end
