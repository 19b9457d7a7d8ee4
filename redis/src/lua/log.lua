-- The sliding log. x is the sum of the costs that count, y when the first of them stops, and z when the last does.
-- The entries are in the sorted set s.entries, so that a call that neither expires nor adds one does not read them.
makers[LOG] = function()
  local ENTRY = '<ddI4'

  -- Visits the entries in order until `visit` returns true. Returns how many it passed, and whether it stopped.
  local function scan(s, visit)
    local passed, page = 0, 4
    while true do
      local entries = call('ZRANGE', s.entries, format('%d', passed), format('%d', passed + page - 1))
      for i = 1, #entries do
        if visit(unpack_from(ENTRY, entries[i])) then
          return passed + i - 1, true
        end
      end
      passed = passed + #entries
      if #entries < page then
        return passed, false
      end
      page = min(page * 4, 4096)
    end
  end

  local function add(s, ends, cost)
    -- The serial number keeps calls of the same microsecond apart.
    local serial, score = s.x % 2 ^ 31, format('%.0f', ends)
    while call('ZADD', s.entries, score, pack(ENTRY, ends, cost, serial)) == 0 do
      serial = serial + 1
    end
  end

  local log = {}

  function log.advance(s)
    if s.z <= now then
      s.x, s.y, s.z = 0, 0, 0
    elseif s.y <= now and s.entries then
      local passed, more = scan(s, function(ends, cost)
        if ends > now then
          s.y = ends
          return true
        end
        s.x = s.x - cost
      end)
      if passed > 0 then
        call('ZREMRANGEBYRANK', s.entries, '0', format('%d', passed - 1))
      end
      if not more then
        s.x, s.y, s.z = 0, 0, 0
      end
      s.dirty = true
    end
  end

  -- Also leaves in s.room_at the time at which the cost fits.
  function log.fits(s, cost, wait)
    local excess = s.x + cost - s.spec.amount
    if excess <= 0 then
      return true
    end
    s.room_at = excess == 1 and s.y or s.z
    if excess > 1 and excess < s.x then
      scan(s, function(ends, freed)
        excess = excess - freed
        if excess <= 0 then
          s.room_at = ends
          return true
        end
      end)
    end
    return s.room_at <= now + wait
  end

  function log.charge(s, cost)
    local spec = s.spec
    local ends, excess = max(now + spec.period, s.z), min(s.x + cost - spec.amount, cost)
    if excess > 0 then
      -- An overdraft keeps its place for as long as the limit needs to pay it off.
      cost = min(cost, spec.amount)
      local longer, rest = mul_div(excess, spec.period, spec.amount)
      ends = min(ends + longer + (rest > 0 and 1 or 0), HORIZON)
    end
    if s.x == 0 then
      call('UNLINK', s.entries)
      s.y = ends
    end
    add(s, ends, cost)
    s.x, s.z = s.x + cost, ends
  end

  function log.refund(s, cost, ends)
    if ends <= now or s.x == 0 then
      return
    end
    local score = format('%.0f', ends)
    while cost > 0 do
      local entry = call('ZRANGE', s.entries, score, score, 'BYSCORE', 'LIMIT', '0', '1')[1]
      if not entry then
        break
      end
      local _, held = unpack_from(ENTRY, entry)
      call('ZREM', s.entries, entry)
      if held > cost then
        add(s, ends, held - cost)
      end
      s.x, cost = s.x - min(held, cost), cost - held
    end
    local first = call('ZRANGE', s.entries, '0', '0')[1]
    if first then
      s.y = unpack_from(ENTRY, first)
      s.z = unpack_from(ENTRY, call('ZRANGE', s.entries, '-1', '-1')[1])
    else
      s.x, s.y, s.z = 0, 0, 0
    end
  end

  function log.used(s)
    return s.x
  end

  function log.ends(s)
    return s.z
  end

  return log
end
