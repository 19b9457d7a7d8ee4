-- What a node knows and Redis does not: the state of a value that Redis lost, and what was admitted without Redis.
function makers.recovery()
  local MOVES = { need = 1, wait = HORIZON, only = false }
  -- How long a write-back can be sent again and not count twice.
  local WRITE_BACK_TIME = 600000000
  local RESTORED = 82
  local recovery = {}

  -- Visits the records that the input has at `from`, one for each limit, each with the value's own.
  local function each(v, plan, from, visit)
    for index, limit in ipairs(plan) do
      local a, b, c, d
      a, b, c, d, from = unpack_from('<dddd', input, from)
      local theirs = limit.algorithm.new(limit, a, b, c, d)
      if limit.algorithm.ends(theirs) > now then
        local r = record_for(v, plan, index, MOVES, true)
        local used, debt, granted = limit.algorithm.used(theirs, now)
        visit(r, theirs, used, debt, granted or 0)
        r.charged_at, v.changed = now, true
      end
    end
  end

  -- The note of the most that nodes have restored in a limit's slot, and that record's usage, debt and grant.
  local function restored_so_far(v, limit)
    for _, note in ipairs(v.notes or NONE) do
      local mark = note.limit
      if mark.kind == RESTORED and mark.slot == limit.slot and note.expires > now then
        local old = limit_of(sub(mark.bytes, 16, 16) .. sub(mark.bytes, 2))
        local used, debt, granted = old.algorithm.used(old.algorithm.new(old, unpack(note)), now)
        return note, used, debt, granted or 0
      end
    end
    return nil, 0, 0, 0
  end

  -- Nodes remember one count as it stood at different times. The greatest is added to what was used since the loss.
  function recovery.restore(v, plan, from)
    each(v, plan, from, function(r, theirs, used, debt, granted)
      local limit, algorithm = r.limit, r.limit.algorithm
      local note, had_used, had_debt, had_granted = restored_so_far(v, limit)
      if note and used + debt <= had_used + had_debt and granted <= had_granted then
        return
      elseif note then
        note.expires = 0
      end
      -- The limit's letter takes the place of the number of its siblings.
      local mark = limit_of('R' .. sub(limit.bytes, 2, 15) .. sub(limit.bytes, 1, 1) .. sub(limit.bytes, 17))
      add_note(v, mark, expiry_of(theirs), algorithm.fields(theirs))
      if not note and not r.held and algorithm.ends(r) <= now then
        for field, number in pairs(theirs) do
          r[field] = number
        end
        return algorithm.advance(r)
      end
      if granted > had_granted then
        algorithm.grant(r, granted - had_granted)
      end
      local more, room = max(0, used - had_used), max(0, limit.capacity - algorithm.used(r, now))
      if r.start then
        r.current = r.current + more
      elseif r.held then
        return algorithm.append(r, theirs.newest, min(more, room))
      else
        algorithm.charge(r, min(more, room))
      end
      if debt > had_debt then
        algorithm.charge(r, debt - had_debt)
      end
    end)
  end

  -- Adds what still counts of a node's usage. That makes no debt, but for what was debt on the node.
  function recovery.write_back(v, plan, node, number, from)
    for _, note in ipairs(v.notes or NONE) do
      if note.limit.kind == WRITE_BACK and note[1] == node then
        if note[2] == number then
          return
        end
        note.expires = 0
      end
    end
    local ends = 0
    each(v, plan, from, function(r, theirs, used, debt)
      local limit = r.limit
      if r.start then
        limit.algorithm.advance(theirs)
        r.current, r.previous = r.current + theirs.current - debt, r.previous + theirs.previous
      else
        limit.algorithm.charge(r, max(0, min(used, limit.capacity - limit.algorithm.used(r, now))))
      end
      if debt > 0 then
        limit.algorithm.charge(r, debt)
      end
      ends = max(ends, limit.algorithm.ends(r))
    end)
    local mark = limit_of(pack(LIMIT, WRITE_BACK, 0, 0, 0, 0, 0, 0, 0, 0, 0))
    add_note(v, mark, min(ends, now + WRITE_BACK_TIME), node, number, 0, 0)
  end

  return recovery
end
