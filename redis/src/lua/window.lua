-- The fixed window and the sliding counter. The window that starts at x has the count y, and the one before it z.
-- An overdraft moves into later windows, s.amount a window: the amount when it was charged, so that lowering a limit
-- makes no overdraft.
local function make_window(slides)
  -- The state at a time. If the clock has stepped back, the later window stays.
  local function rolled(s, time)
    local period = s.spec.period
    local start = time - time % period
    if start <= s.x then
      return s.x, s.y, s.z
    end
    local count = max(0, s.y - ((start - s.x) / period - 1) * s.amount)
    local previous = min(count, s.amount)
    return start, count - previous, slides and previous or 0
  end

  local function used_at(s, time)
    local start, count, previous = rolled(s, time)
    if previous == 0 then
      return count
    end
    local period = s.spec.period
    local weight, rest = mul_div(previous, period - max(0, time - start), period)
    return count + weight + (rest > 0 and 1 or 0)
  end

  local window = {}

  function window.advance(s)
    s.x, s.y, s.z = rolled(s, now)
  end

  function window.fits(s, cost, wait)
    return used_at(s, now + wait) + cost <= s.spec.amount
  end

  function window.charge(s, cost)
    s.amount = s.spec.amount
    s.y = min(s.y + cost, EXACT)
  end

  function window.refund(s, cost, start)
    if start == s.x then
      s.y = max(0, s.y - cost)
    elseif start == s.x - s.spec.period then
      s.z = max(0, s.z - cost)
    end
  end

  function window.used(s)
    return used_at(s, now)
  end

  function window.ends(s)
    local windows = ceil(s.y / s.amount)
    if slides and s.y + s.z > 0 then
      windows = windows + 1
    end
    return min(s.x + windows * s.spec.period, HORIZON)
  end

  return window
end

makers[FIXED] = function()
  return make_window(false)
end

makers[COUNTER] = function()
  return make_window(true)
end
