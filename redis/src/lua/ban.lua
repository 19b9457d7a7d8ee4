-- Bans. Refusals are charged to a plan of their own. A ban's note has when it ends and how many bans the key has had in
-- a row, and expires when that is forgotten.
function makers.bans()
  local ENDS, COUNT = 1, 2
  local NO_BAN = { 0, 0, expires = 0 }
  local bans = {}

  local function set(v, ends, count, forgotten)
    bans.note(v).expires = 0
    return add_note(v, limit_of(pack(LIMIT, BAN, 0, 0, 0, 0, 0, 0, 0, 0, 0)), forgotten, ends, count, 0, 0)
  end

  function bans.note(v)
    for _, note in ipairs(v.notes or NONE) do
      if note.limit.kind == BAN and note.expires > now then
        return note
      end
    end
    return NO_BAN
  end

  -- Takes on a ban from elsewhere, if it ends later.
  function bans.adopt(v, ends, count, forgotten)
    if forgotten > now and ends > bans.note(v)[ENDS] then
      set(v, ends, count, forgotten)
    end
  end

  -- The record of a key's refusals. With the first of them comes any ban that release 0.1.0 stored.
  function bans.refusals(v, plan, strikes)
    local records = #v
    local r = record_for(v, plan, 1, { need = max(strikes, 1), wait = 0 }, strikes > 0)
    local old = #v > records and get_format_1(v.key, plan, 2)[1]
    if old and #old == 41 then
      bans.adopt(v, select(4, unpack_from('<Bddddd', old)))
    end
    return r
  end

  function bans.is_banned(v)
    return bans.note(v)[ENDS] > now
  end

  function bans.forget_refusals(v)
    for i, r in ipairs(v) do
      v[i] = r.limit.pool == REFUSALS and empty_record(v, r.limit) or r
    end
  end

  -- Counts refusals against a key that is not banned, and bans it if they are too many. Says whether it did.
  function bans.strike(v, plan, strikes)
    local r = bans.refusals(v, plan, strikes)
    v.changed = true
    if strikes <= r.limit.capacity and r.limit.algorithm.fits(r, strikes, 0) then
      r.limit.algorithm.charge(r, strikes, strikes)
      r.charged_at = now
      return false
    end
    local lengths, count = unpack_from('<B', input, plan.rest_at - 1 + plan.rest_size), bans.note(v)[COUNT] + 1
    local first = plan.rest_at - 1 + plan.rest_size - 8 * lengths
    local ends = min(now + unpack_from('<d', input, first + 8 * (min(count, lengths) - 1)), HORIZON)
    set(v, ends, count, min(ends + unpack_from('<d', input, first + 8 * (lengths - 1)), HORIZON))
    bans.forget_refusals(v)
    return true
  end

  return bans
end
