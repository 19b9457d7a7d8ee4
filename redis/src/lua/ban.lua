-- Bans. Refusals are strikes, charged to a limit of their own. A ban's record holds when it ends, how many bans the
-- key has had in a row, and when that is forgotten.
local function read_ban(key)
  local value = stored[key]
  if value and #value == RECORD_SIZE then
    local kind, _, _, ends, count, forgotten = unpack_from(RECORD, value)
    if kind == BAN and forgotten > now then
      return ends, count
    end
  end
  return 0, 0
end

-- Counts strikes against a key that is not banned, and bans it if they are too many.
local function strike(ban, strikes)
  local spec = ban.spec
  local s = load(ban.key, spec, ban.entries)
  if strikes <= spec.capacity and spec.algorithm.fits(s, strikes, 0) then
    return charge(s, strikes)
  end
  local durations = spec.durations
  ban.count, ban.began = ban.count + 1, true
  ban.ends = min(now + durations[min(ban.count, #durations)], HORIZON)
  local forgotten = min(ban.ends + durations[#durations], HORIZON)
  stored[ban.ban] = pack(RECORD, BAN, 0, 0, ban.ends, ban.count, forgotten)
  call('SET', KEYS[ban.ban], stored[ban.ban], 'PX', ttl_until(forgotten))
  forget(ban.key, ban.entries)
end
