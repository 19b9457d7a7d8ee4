-- GCRA and the leaky bucket. The bucket is full again at x + y / amount; z is its capacity.
makers[BUCKET] = function()
  -- When the bucket would be full again after this cost.
  local function after(s, cost)
    local spec = s.spec
    local amount = spec.amount
    local whole, part = mul_div(cost, spec.period, amount)
    whole, part = s.x + whole, s.y + part
    if part >= amount then
      return whole + 1, part - amount
    end
    return whole, part
  end

  local bucket = {}

  function bucket.advance(s)
    if s.x < now then
      s.x, s.y = now, 0
    end
    s.z = s.spec.capacity
  end

  function bucket.fits(s, cost, wait)
    local spec = s.spec
    if not spec.depth then
      spec.depth, spec.depth_part = mul_div(spec.capacity, spec.period, spec.amount)
    end
    local whole, part = after(s, cost)
    whole = whole - now - wait
    return whole < spec.depth or (whole == spec.depth and part <= spec.depth_part)
  end

  function bucket.charge(s, cost)
    s.x, s.y = after(s, cost)
    if s.x > HORIZON then
      s.x = HORIZON
    end
  end

  function bucket.refund(s, cost, mark, mark_part)
    local spec = s.spec
    -- Calls queued behind this one have their turns already, and a gap would put two in one turn.
    if mark < now or (spec.queues and (s.x > mark or (s.x == mark and s.y > mark_part))) then
      return
    end
    -- What has drained of the charge is no longer in the bucket to give back.
    local whole, part = mul_div(cost, spec.period, spec.amount)
    if mark - now < whole or (mark - now == whole and mark_part < part) then
      whole, part = mark - now, min(mark_part, spec.amount - 1)
    end
    s.x, s.y = s.x - whole, s.y - part
    if s.y < 0 then
      s.x, s.y = s.x - 1, s.y + spec.amount
    end
    bucket.advance(s)
  end

  function bucket.used(s)
    local spec = s.spec
    local units, rest = mul_div(s.x - now, spec.amount, spec.period)
    return units + ceil((rest + s.y) / spec.period)
  end

  function bucket.ends(s)
    return s.y > 0 and s.x + 1 or s.x
  end

  return bucket
end
