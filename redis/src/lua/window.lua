-- Fixed and calendar windows, and the sliding counter. Only an overdraft carries into later windows: a count that is above
-- the limit because the limit was lowered does not. Callers who wait for a later window are such an overdraft too.
--
-- A calendar window's `start` is its end less the period, which is the mean length of its unit.
function makers.window()
  local OVERDRAWN, QUEUED = 1, 2
  local MOST, MOST_GRANTED = 2 ^ 42 - 1, 1e12
  local window = {}

  -- `either` is a sliding counter's previous count, or else the grant. `carry` is 0, OVERDRAWN or QUEUED.
  function window.new(limit, start, current, either, carry)
    local slides = limit.kind == COUNTER
    return {
      limit = limit,
      start = start,
      current = current,
      previous = slides and either or 0,
      granted = slides and 0 or either,
      carry = carry,
      charged_at = 0,
    }
  end

  function window.fields(r)
    return r.start, r.current, r.previous + r.granted, r.carry
  end

  -- How many windows must start before the current count, less any grant, is down to `count`.
  local function windows_until(r, count)
    local excess = max(0, r.current - r.granted - count)
    return r.carry > 0 and ceil(excess / r.limit.amount) or min(excess, 1)
  end

  function window.ends(r)
    if r.current + r.previous + r.granted == 0 then
      return 0
    end
    local windows = r.limit.kind == COUNTER and windows_until(r, 0) + 1 or max(windows_until(r, 0), 1)
    return min(r.start + windows * r.limit.period, HORIZON)
  end

  -- The start of the window at a time. Beyond the dates that the node has sent, a calendar's have the mean length.
  local function start_at(r, time)
    local limit, known = r.limit, 0
    if limit.kind == CALENDAR then
      known = r.start
      for _, date in ipairs(dates[limit] or dates[limit.period] or NONE) do
        if time < date then
          return date - limit.period
        end
        known = date
      end
    end
    return time - (time - known) % limit.period
  end

  -- The start, count, previous count, grant and carry at a time, if nothing more is charged.
  local function rolled(r, time)
    local limit = r.limit
    if time < r.start + limit.period and (limit.kind ~= CALENDAR or r.current + r.granted > 0) then
      return r.start, r.current, r.previous, r.granted, r.carry
    end
    local start = start_at(r, time)
    local skipped, previous, current = max(0, floor((start - r.start) / limit.period - 0.5)), 0, 0
    if r.carry > 0 then
      local owed = max(0, r.current - r.granted - skipped * limit.amount)
      previous = min(owed, limit.amount)
      current = owed - previous
    elseif skipped == 0 then
      previous = r.current
    end
    return start, current, limit.kind == COUNTER and previous or 0, 0, current > limit.amount and r.carry or 0
  end

  function window.advance(r)
    r.start, r.current, r.previous, r.granted, r.carry = rolled(r, now)
  end

  -- If the key's own anchor has changed, its count lasts until the next boundary of the new one.
  function window.redate(r)
    local own, ends = dates[r.limit.period], r.start + r.limit.period
    if own and now < min(ends, own[3]) and r.current + r.granted > 0 then
      if ends ~= own[1] and ends ~= own[2] and ends ~= own[3] then
        r.start = start_at(r, now)
        return true
      end
    end
  end

  -- The cost that counts, the debt, and the grant.
  function window.used(r, time)
    local start, current, previous, granted, carry = rolled(r, time)
    local debt = carry > 0 and max(0, current - granted - r.limit.amount) or 0
    if previous == 0 then
      return current - debt, debt, granted
    end
    local period = r.limit.period
    local weight, rest = mul_div(previous, period - max(0, time - start), period)
    return current - debt + weight + (rest > 0 and 1 or 0), debt, 0
  end

  local function fits_at(r, need, time)
    local used, debt, granted = window.used(r, time)
    return used + debt + need <= r.limit.amount + granted
  end

  function window.charge(r, cost, need)
    local amount = r.limit.amount
    -- The windows that a call skips count as full, so that no part of its cost lands in them and nobody overtakes.
    if need and r.current + need > amount + r.granted then
      local full = windows_until(r, amount - need) * amount + r.granted
      r.current, r.carry = max(r.carry > 0 and r.current or 0, full), QUEUED
    end
    r.current = min(r.current + cost, MOST)
    r.carry = r.current > amount + r.granted and max(r.carry, OVERDRAWN) or 0
  end

  function window.fits(r, need, wait)
    local kind = r.limit.kind
    if wait == 0 or kind == FIXED then
      return fits_at(r, need, now + wait)
    elseif kind == CALENDAR then
      return fits_at(r, need, min(now + wait, r.start + r.limit.period))
    end
    local filled = window.new(r.limit, window.fields(r))
    window.charge(filled, 0, need)
    return fits_at(r, need, now + wait) and fits_at(filled, need, now + wait)
  end

  local function take_off(r, cost)
    r.current = max(0, r.current - cost)
    r.carry = r.current > r.limit.amount + r.granted and r.carry or 0
  end

  function window.grant(r, amount)
    if r.limit.kind ~= COUNTER and r.granted + amount <= MOST_GRANTED then
      r.granted = r.granted + amount
      take_off(r, 0)
      return true
    end
  end

  function window.refund(r, cost, mark)
    local period = r.limit.period
    -- Room that is freed ahead of a queue would be handed out behind it, in a window that is full.
    local first = r.start + (r.carry == QUEUED and max(0, windows_until(r, 0) - 1) * period or 0)
    if r.limit.kind ~= COUNTER then
      return mark > (r.carry == QUEUED and first + period / 2 or max(first, now)) and take_off(r, cost)
    end
    local charged_to = mark - mark % period - 2 * period
    if charged_to + period == r.start then
      r.previous = max(0, r.previous - cost)
    elseif charged_to >= first then
      take_off(r, cost)
    end
  end

  function window.take_back(r, cost)
    r.previous = max(0, r.previous - max(0, cost - r.current))
    take_off(r, cost)
  end

  local function set_count(r, used, debt)
    r.current, r.carry = min(used, MOST), 0
    if debt > 0 then
      r.current = min(used, r.limit.amount + r.granted)
      window.charge(r, debt)
    end
  end

  function window.set_used(r, used, debt, time)
    r.start = start_at(r, time)
    set_count(r, used, debt)
  end

  -- The same counts under another amount or calendar, for the same period.
  function window.convert(r, to)
    local start, current, previous, granted, carry = rolled(r, now)
    local new = window.new(to, start, current, previous + granted, carry)
    if to.amount ~= r.limit.amount then
      local debt = carry > 0 and max(0, current - granted - r.limit.amount) or 0
      set_count(new, current - debt, debt)
    end
    if to.anchor ~= r.limit.anchor and not dates[to.period] then
      new.start = start_at(new, now)
    end
    return new
  end

  return window
end
