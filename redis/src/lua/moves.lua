-- What happens to a key that calls under another limit than it was last charged under, as in core/src/record.rs.
function makers.moves()
  local moves = {}

  -- The same usage under another limit. After an edit it is taken as of then, and what no longer fits is forgiven.
  function moves.convert(r, to, edited_at)
    local from, algorithm, time = r.limit, to.algorithm, edited_at or now
    local is_alike = from.algorithm == algorithm and (from.kind == to.kind or r.full_at)
    local same_period = is_alike and from.period == to.period
    local new
    if from.kind == LOG then
      from.algorithm.advance(r)
    end
    local is_same = same_period
      and from.amount == to.amount
      and from.capacity == to.capacity
      and from.anchor == to.anchor
    if is_same or (is_alike and to.kind == LOG) then
      new = algorithm.new(to, algorithm.fields(r))
    elseif same_period or (is_alike and r.full_at) then
      new = algorithm.convert(r, to, time, edited_at)
    else
      local used, debt, granted = from.algorithm.used(r, time)
      new = empty_record(r.value, to)
      granted = granted and algorithm.grant and algorithm.grant(new, granted) and granted or 0
      algorithm.set_used(new, edited_at and min(used, to.capacity + granted) or used, debt, time)
    end
    new.value, new.is_copy = r.value, true
    algorithm.advance(new)
    if to.anchor then
      algorithm.redate(new)
    end
    return new
  end

  -- The key's record from before the limit's period was edited, if that owes something. Of several, the longest period's.
  function moves.former(v, plan, limit)
    local function comes_before(a, b)
      return a.period > b.period
        or a.period == b.period and (a.amount > b.amount or a.amount == b.amount and a.family > b.family)
    end
    local found
    for _, r in ipairs(v) do
      local old = r.limit
      local is_former = old.plan == limit.plan and old.plan ~= OWN and old.pool == limit.pool and old.rank == limit.rank
      for _, sibling in ipairs(plan) do
        is_former = is_former and sibling.slot ~= old.slot
      end
      if is_former and (old.siblings <= limit.siblings or plan.age > HORIZON) and old.algorithm.ends(r) > now then
        found = (not found or comes_before(old, found.limit)) and r or found
      end
    end
    return found
  end

  -- What other limits of the plan had in a limit's place must not come back later.
  function moves.drop_former(v, plan, limit)
    local former = moves.former(v, plan, limit)
    if former then
      for i, r in ipairs(v) do
        v[i] = r == former and empty_record(v, r.limit) or r
      end
      v.changed = true
      moves.drop_former(v, plan, limit)
    end
  end

  -- Returns the record that a check is to judge. A key that stays under its old limit has that record returned too.
  function moves.move(v, home, r, plan, limit, call_of, stores)
    local since = now - plan.age
    local is_edit = limit.plan == r.limit.plan and limit.plan ~= OWN and r.charged_at < since
    local new = moves.convert(r, limit, is_edit and min(max(floor(since), -r.charged_at), now))
    -- A smaller bucket could hold the usage only as debt, and forgiving it would refill a key that switches back.
    if not is_edit and new.full_at and limit.capacity < r.limit.capacity then
      local need = call_of.need
      if need == 0 or need > limit.capacity or not limit.algorithm.fits(new, need, call_of.wait, call_of.only) then
        return new, r
      end
    end
    if stores then
      for i, other in ipairs(v) do
        v[i] = other == home and new or other == r and empty_record(v, r.limit) or other
      end
      new.is_copy, new.charged_at, v.changed = false, now, true
    end
    return new
  end

  return moves
end

-- A quick look for what moves.former may find.
local function has_other(v, limit)
  for i = 1, #v do
    local other = v[i].limit
    if
      other.rank == limit.rank
      and other.slot ~= limit.slot
      and other.plan == limit.plan
      and other.pool == limit.pool
    then
      return true
    end
  end
end

-- The record in a limit's slot, which is made if there is none, and the one that has the key's usage.
local function find(v, plan, index)
  local limit, home = plan[index], nil
  for i = 1, #v do
    if v[i].limit.slot == limit.slot then
      home = v[i]
      break
    end
  end
  if not home then
    home = empty_record(v, limit)
    v[#v + 1] = home
    home = read_format_1(v, plan, index) or home
  end
  if home.limit.algorithm.ends(home) > now then
    return home, home
  end
  if home.limit ~= limit then
    for i = 1, #v do
      v[i] = v[i] == home and empty_record(v, limit) or v[i]
    end
    return find(v, plan, index)
  end
  return home, has_other(v, limit) and modules.moves.former(v, plan, limit) or home
end

-- The record that a call's limit is to judge, up to date. Unless it `stores`, a key that has to move does not.
local function record_for(v, plan, index, call_of, stores)
  if plan.has_permits then
    return v.permits
  end
  local limit, home, r = plan[index], find(v, plan, index)
  local stays
  if r.limit == limit then
    v.changed = limit.anchor and limit.algorithm.redate(r) or v.changed
    -- An edit may yet need the window's count as it was.
    r = r.start and not stores and limit.algorithm.new(limit, limit.algorithm.fields(r)) or r
    limit.algorithm.advance(r)
  else
    r, stays = modules.moves.move(v, home, r, plan, limit, call_of, stores)
  end
  if stores and not stays and has_other(v, limit) then
    modules.moves.drop_former(v, plan, limit)
  end
  if v.notes and r.full_at then
    modules.leases.hold_back(v, r)
  end
  return r, stays
end
