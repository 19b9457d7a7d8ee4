-- Reading what release 0.1.0 stored, under keys that have the same hash tag. They are left to expire.
function makers.format_1()
  local OLD_RECORD, OLD_SIZE = '<Bddddd', 41

  local function record_of(v, limit, plan_id, bytes, from)
    local kind, amount, period, x, y, z = unpack_from(OLD_RECORD, bytes, from)
    if not ALGORITHMS[kind] or amount < 1 or period < 1 then
      return
    end
    local twin, capacity = string.byte(limit.slot), kind == BUCKET and z or amount
    local old = limit_of(pack(LIMIT, kind, twin, limit.pool, period, limit.rank, 0, plan_id, 0, amount, capacity))
    local r = kind == BUCKET and old.algorithm.new(old, x, y)
      or kind == LOG and old.algorithm.new(old, x, y - period, z - period, 0)
      or old.algorithm.new(old, x, y, kind == COUNTER and z or 0, y > amount and 1 or 0)
    r.value = v
    return old.algorithm.ends(r) > now and r
  end

  local function copy_entries(r, start, name)
    local log, period = r.limit.algorithm, r.limit.period
    local key = start .. sub(name, 1, 2) .. format('%.0f', period) .. sub(name, 3)
    local entries, held, newest = redis.pcall('ZRANGE', key, '0', '-1'), r.held, r.newest
    r.held = 0
    for _, entry in ipairs(entries) do
      local ends, cost = unpack_from('<dd', entry)
      log.append(r, ends - period, cost)
    end
    log.append(r, newest, max(0, held - r.held))
  end

  -- Takes the record that has used most. A value has its latest limit's first, and others that are being replaced.
  return function(v, plan, index, found, start)
    local limit, best, best_name, most = plan[index], nil, nil, -1
    for i, bytes in ipairs(found) do
      for from = 1, bytes and #bytes % OLD_SIZE == 0 and #bytes or 0, OLD_SIZE do
        local r = record_of(v, limit, i == 1 and limit.plan or OWN, bytes, from)
        if r and (from == 1 or (r.limit.amount == limit.amount and r.limit.period == limit.period)) then
          local used, debt = r.limit.algorithm.used(r, now)
          if used + debt > most then
            best, best_name, most = r, plan.names[index][i], used + debt
          end
        end
      end
    end
    if best then
      v[#v], v.changed, v.expires = best, true, max(v.expires, best.limit.algorithm.ends(best))
      if best.held then
        copy_entries(best, start, best_name)
      end
      -- A limiter's name did not have its period.
      if best.limit.slot ~= limit.slot then
        v[#v] = modules.moves.convert(best, limit, now)
        v[#v].is_copy = false
      end
      return v[#v]
    end
  end
end

-- Fills the value's last record, which is new.
local function read_format_1(v, plan, index)
  local found, start = get_format_1(v.key, plan, index)
  for i = 1, #found do
    if found[i] then
      return modules.format_1(v, plan, index, found, start)
    end
  end
end
