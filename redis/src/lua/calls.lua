-- Runs a batch of calls in order.

-- The other verbs, each of which takes one item.
function makers.verbs()
  local REFUND, CANCEL, OVERDRAW, RESET, LIFT, LIST, WRITE, RENEW = 3, 4, 5, 6, 7, 8, 9, 10
  local GRANT, HOLD, REPORT = 11, 12, 13
  local LOOKS = { need = 0, wait = 0 }
  local verbs = {}

  local function states(v, plan)
    local body = ''
    for index = 1, #plan do
      body = body .. state_of(FITS, (record_for(v, plan, index, LOOKS, false)))
    end
    return body
  end

  -- A refund or a debt applies under the limit that the key is under now. `guard` is the limit's place in its plan.
  local function adjust(v, item, change)
    local _, r = find(v, item.plan, item.guard)
    r.limit.algorithm.advance(r)
    change(r, r.limit.algorithm)
    v.changed = true
    return states(v, item.plan)
  end

  -- `group` is the family of the limit that was charged, and `wait` and `need` are the mark.
  local function refund(v, item, keeps_order)
    return adjust(v, item, function(r, algorithm)
      if r.limit.family == item.group then
        algorithm.refund(r, item.cost, item.wait, item.need, keeps_order)
      elseif now < item.wait + item.need / 1000 then
        algorithm.take_back(r, item.cost)
      end
    end)
  end

  verbs[REFUND] = refund

  verbs[CANCEL] = function(v, item)
    return refund(v, item, true)
  end

  verbs[OVERDRAW] = function(v, item)
    return adjust(v, item, function(r, algorithm)
      r.charged_at = algorithm.ends(r) > now and r.charged_at or time_of_charge(item.plan)
      algorithm.charge(r, item.cost)
    end)
  end

  -- The value stays for as long as nodes may remember what it held, so that none of them restores that.
  local function forget(v, plan, kind)
    for _, limit in ipairs(plan) do
      v.expires = max(v.expires, now + 2 * limit.period)
    end
    for _, note in ipairs(v.notes or NONE) do
      note.expires = note.limit.kind == kind and 0 or note.expires
      note[2] = note.limit.kind == kind and 0 or note[2]
    end
    v.created, v.changed = 0, true
    return ''
  end

  verbs[RESET] = function(v, item)
    for index = 1, item.plan.has_permits and 0 or #item.plan do
      find(v, item.plan, index)
    end
    for i, r in ipairs(v) do
      v[i] = r.limit.pool == REFUSALS and r or empty_record(v, r.limit)
    end
    forget(v, NONE, PAUSE)
    return forget(v, item.plan, LEASE)
  end

  verbs[LIFT] = function(v, item)
    modules.bans.refusals(v, item.plan, 0)
    v.expires = max(v.expires, modules.bans.note(v).expires)
    modules.bans.forget_refusals(v)
    return forget(v, item.plan, BAN)
  end

  verbs[LIST] = function(v)
    local body = ''
    for _, r in ipairs(v) do
      body = r.limit.pool ~= REFUSALS and r.limit.algorithm.ends(r) > now and body .. r.limit.bytes or body
    end
    return pack('<I4', #body / LIMIT_SIZE) .. body
  end

  -- `need` names the node, and `cost` is the number of its write-back.
  verbs[WRITE] = function(v, item)
    modules.recovery.write_back(v, item.plan, item.need, item.cost, item.own_at)
    return states(v, item.plan)
  end

  -- `need` is what is left of the lease, `cost` how much more is wanted, and `wait` for how long.
  verbs[RENEW] = function(v, item)
    local records = {}
    for index = 1, #item.plan do
      records[index] = record_for(v, item.plan, index, LOOKS, true)
    end
    local id = unpack_from('<d', input, item.own_at)
    local more, length = modules.leases.renew(v, records, id, item.need, item.cost, item.wait)
    return states(v, item.plan) .. pack('<dd', more, length)
  end

  verbs[GRANT] = function(v, item)
    local r = record_for(v, item.plan, item.guard, LOOKS, true)
    if r.limit.algorithm.grant(r, item.cost) then
      item.flags, r.charged_at, v.changed = CHARGED, time_of_charge(item.plan), true
    end
    return states(v, item.plan)
  end

  -- `wait` is how long the key is paused.
  verbs[HOLD] = function(v, item)
    local note = v.notes and pause_of(v)
      or add_note(v, limit_of(pack(LIMIT, PAUSE, 0, 0, 0, 0, 0, 0, 0, 0, 0)), 0, 0, 0, 0, 0)
    item.flags, note.expires, v.changed = PAUSED, max(note.expires, now + item.wait), true
    return pack('<d', note.expires)
  end

  -- Opening the value has taken in the node's permits.
  verbs[REPORT] = function()
    return ''
  end

  return verbs
end

while at <= size do
  local verb, count
  verb, count, at = unpack_from('<BI4', input, at)
  if verb == CHECK_ONE then
    local item = read_item()
    if judge(item, item.charges) and item.charges then
      charge(item)
    end
    reply(item.flags, item.body)
  elseif verb == CHECK_ALL then
    modules.check_all(count)
  else
    for _ = 1, count do
      local item = read_item()
      local body = modules.verbs[verb](open_restored(item), item)
      reply(item.flags, body)
    end
  end
  decide_usual_calls()
end

for key = 1, value_count do
  if values[key] and values[key].changed then
    save(values[key])
  end
end
return table.concat(replies)
