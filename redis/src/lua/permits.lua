-- The limit on calls in flight. Each node has a note of its permits, which lapses unless the node renews it.
--
-- A node holds what it has taken less what it has returned. Only the script adds to the first. With every call, the node
-- says how much of that it has heard of and how much it holds, which gives the second. So a release can be sent again, a
-- lost note is restored, and a call on its way is not overwritten. A new epoch starts both numbers over.
function makers.permits()
  local NODE, TAKEN, RETURNED, VERSION = 1, 2, 3, 4
  -- An empty note stays for a moment, so that a report that comes out of order is known to be stale.
  local HELD_FOR, EMPTY_FOR = 25000000, 2000000
  local permits = {}

  local function renew(v, note)
    note.expires, v.changed = now + (note[TAKEN] > note[RETURNED] and HELD_FOR or EMPTY_FOR), true
  end

  local function add(r, held)
    return add_note(r.value, limit_of('N' .. sub(r.limit.bytes, 2)), 0, r.node, r.seen, r.seen - held, r.version)
  end

  -- Takes in a node's report, and returns a record of all the permits. It is never stored.
  function permits.open(v, limit, from)
    local node, epoch, version, seen, held = unpack_from('<ddddd', input, from)
    local r = { limit = limit, value = v, count = 0, node = node, seen = seen, version = version }
    for _, note in ipairs(v.notes or NONE) do
      if note.limit.kind == HOLDER and note.limit.slot == limit.slot and note.expires > now then
        if note[NODE] == node then
          r.note = note
        else
          r.count = r.count + max(0, note[TAKEN] - note[RETURNED])
        end
      end
    end
    local note = r.note
    if not note and held > 0 then
      r.note = add(r, held)
      renew(v, r.note)
    elseif note and version > note[VERSION] then
      note[TAKEN] = note[VERSION] < epoch and seen or max(note[TAKEN], seen)
      note[RETURNED], note[VERSION] = seen - held, version
      renew(v, note)
    end
    r.count = r.count + (r.note and max(0, r.note[TAKEN] - r.note[RETURNED]) or 0)
    return r
  end

  function permits.fields(r)
    return r.count, 0, 0, 0
  end

  function permits.ends(r)
    return r.count > 0 and HORIZON or 0
  end

  function permits.fits(r, need)
    return r.count + need <= r.limit.amount
  end

  function permits.charge(r, cost)
    r.note = r.note or add(r, 0)
    r.note[TAKEN] = r.note[TAKEN] + cost
    renew(r.value, r.note)
  end

  return permits
end
