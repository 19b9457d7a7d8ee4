-- What a node knows and Redis does not: the state of a value that Redis lost, and what was admitted without Redis.
function makers.recovery()
  local MOVES = { need = 1, wait = HORIZON, only = false }
  -- How long a write-back can be sent again and not count twice.
  local WRITE_BACK_TIME = 600000000
  local recovery = {}

  -- Visits the records that the input has at `from`, one for each limit, each with the value's own.
  local function each(v, plan, from, visit)
    for index, limit in ipairs(plan) do
      local a, b, c, d
      a, b, c, d, from = unpack_from('<dddd', input, from)
      local theirs = limit.algorithm.new(limit, a, b, c, d)
      if limit.algorithm.ends(theirs) > now then
        local r = record_for(v, plan, index, MOVES, true)
        local used, debt = limit.algorithm.used(theirs, now)
        visit(r, theirs, used, debt)
        r.charged_at, v.changed = now, true
      end
    end
  end

  function recovery.restore(v, plan, from)
    each(v, plan, from, function(r, theirs, used, debt)
      local algorithm = r.limit.algorithm
      local own_used, own_debt = algorithm.used(r, now)
      if r.granted then
        algorithm.advance(theirs)
        theirs.granted = max(theirs.granted, r.granted)
        algorithm.grant(r, theirs.granted - r.granted)
      end
      if r.held then
        algorithm.append(r, theirs.newest, max(0, theirs.held - r.held))
      elseif used + debt > own_used + own_debt then
        for field, number in pairs(theirs) do
          r[field] = number
        end
        algorithm.advance(r)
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
