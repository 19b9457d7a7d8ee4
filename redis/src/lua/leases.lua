-- Leases: a node pays in advance for a hot key's calls, and decides them itself for a while.
--
-- Each limit has a note for each lease: its id, its amount, when it ends, and the mark by which it is refunded.
function makers.leases()
  local ID, AMOUNT, ENDS, MARK = 1, 2, 3, 4
  -- How long after its end a lease may still be returned.
  local RETURN_TIME = 2000000
  local leases = {}

  local function each(v, limit, visit)
    for _, note in ipairs(v.notes or NONE) do
      if note.limit.kind == LEASE and note.limit.slot == limit.slot and note[AMOUNT] > 0 then
        visit(note)
      end
    end
  end

  -- A bucket does not refill the tokens that nodes hold, or they would add to its burst.
  function leases.hold_back(v, r)
    local bucket, active, ended, last_end = r.limit.algorithm, 0, 0, 0
    each(v, r.limit, function(note)
      if note[ENDS] > now then
        active = active + note[AMOUNT]
      else
        ended, last_end = ended + note[AMOUNT], max(last_end, note[ENDS])
      end
    end)
    for _, held in ipairs({ { now, active }, { last_end, active + ended } }) do
      local least = bucket.new(r.limit, held[1], 0)
      bucket.charge(least, held[2])
      if least.full_at > r.full_at then
        r.full_at, r.part = least.full_at, least.part
      end
    end
  end

  function leases.are_out(v, limit)
    local found = false
    each(v, limit, function(note)
      found = found or note.expires > now
    end)
    return found
  end

  -- How much more one limit can lease to a node that still has `left`.
  local function room(v, r, id, left)
    local capacity = r.limit.capacity
    -- Leases hold at most 5%. A bucket's count twice, since they also keep it from refilling.
    local free = floor(capacity / (r.full_at and 40 or 20)) - left
    each(v, r.limit, function(note)
      free = free - (note[ID] ~= id and note.expires > now and note[AMOUNT] or 0)
    end)
    local used, debt = r.limit.algorithm.used(r, now)
    return min(free, floor(capacity * 0.8) - used - debt - left)
  end

  -- Takes back the `left` of a lease, and with `more` above 0 leases that and up to `more` anew. Returns how much
  -- more, and for how long. If there is no room for more, a lease that was to be renewed stays as it is.
  function leases.renew(v, records, id, left, more, length)
    local ends, is_renewal = now + length, more > 0
    more = v.notes and pause_of(v) and 0 or more
    for _, r in ipairs(records) do
      more = r.is_copy and 0 or min(more, room(v, r, id, left))
      ends = r.start and min(ends, r.start + r.limit.period) or ends
    end
    if is_renewal and more <= 0 then
      return 0, 0
    end
    for _, r in ipairs(records) do
      local algorithm = r.limit.algorithm
      each(v, r.limit, function(note)
        if note[ID] == id then
          if note.limit.family == r.limit.family and left > 0 then
            algorithm.refund(r, min(left, note[AMOUNT]), note[MARK], 0)
          end
          note[AMOUNT], note.expires, v.changed = 0, 0, true
        end
      end)
      if is_renewal then
        local paid = algorithm.new(r.limit, ends, 0, 0, 0)
        if r.held then
          -- The calls count from the last moment at which they may be made.
          algorithm.append(r, ends, left + more)
        else
          algorithm.charge(r, left + more)
        end
        if r.full_at then
          algorithm.charge(paid, left + more)
        end
        local limit, mark = limit_of('H' .. sub(r.limit.bytes, 2)), algorithm.ends(r.full_at and paid or r)
        add_note(v, limit, ends + RETURN_TIME, id, left + more, ends, mark)
        r.charged_at = now
      end
    end
    return max(more, 0), ends - now
  end

  return leases
end
