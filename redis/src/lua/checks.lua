-- Deciding a call, all or nothing. Each item is answered with its records as they stood before its charge.
local function reply(flags, body)
  replied = replied + 1
  replies[replied] = pack('<Bd', flags, now) .. body
end

local function read_item()
  local plan, key, guard, group, charges, only, if_known, strikes, cost, need, wait, heard, extra =
    unpack_from(ITEM, input, at)
  at = at + ITEM_SIZE + extra
  return {
    nil,
    nil,
    plan = plans[plan],
    key = key,
    guard = guard,
    group = group,
    charges = charges == 1,
    only = only == 1,
    if_known = if_known == 1,
    strikes = charges + strikes == 2,
    cost = cost,
    need = need,
    wait = wait,
    heard = heard,
    extra_at = at - extra,
    own_at = 0,
    flags = 0,
    body = '',
  }
end

-- Whether the value has been lost since the node heard of it. A reset leaves no doubt about what went before.
local function was_lost(v, item)
  return item.heard >= 0
    and (v.is_new or v.created > item.heard)
    and v.created > 0
    and item.heard < now + LONGEST_STANDSTILL
end

-- Opens an item's value, with the node's dates or permits, and what it remembers of the value if that was lost. The
-- verb's own input follows those.
local function open_restored(item)
  local v, plan = open(item.key), item.plan
  dates = NONE
  if plan.has_dates then
    dates, item.extra_at = read_dates(plan, item.extra_at)
  elseif plan.has_permits then
    v.permits = modules.permits.open(v, plan[1], item.extra_at)
  end
  item.own_at = item.extra_at + (item.heard >= 0 and 32 * #plan or 0)
  if item.heard >= 0 and was_lost(v, item) then
    modules.recovery.restore(v, plan, item.extra_at)
  end
  return v
end

-- Judges an item, whose records it leaves in item[1], item[2] and so on. Says whether all of them pass.
local function judge(item, stores)
  local v, plan, need, passes = open_restored(item), item.plan, item.need, true
  local is_known, pause = not item.if_known, v.notes and pause_of(v)
  stores = stores and not pause
  for index = 1, #plan do
    local limit, r, stays = plan[index], record_for(v, plan, index, item, stores)
    local algorithm, level = limit.algorithm, limit.capacity - need
    -- Only a grant makes room for more than the capacity, and only now.
    local fits = need == 0
      or (level >= 0 and algorithm.fits(r, need, item.wait, item.only))
      or (level < 0 and r.granted and algorithm.fits(r, need, 0))
    if stays then
      item.body = item.body .. state_of(STAYS + (fits and FITS or REFUSED), stays, level) .. stays.limit.bytes
    else
      item.body = item.body .. state_of(fits and FITS or REFUSED, r, level)
    end
    if not fits and v.notes and modules.leases.are_out(v, limit) then
      item.flags = LEASES_OUT
    end
    item[index], passes, is_known = r, passes and fits, is_known or algorithm.ends(r) > now
  end
  if pause then
    item.flags, item.body = PAUSED, item.body .. pack('<d', pause.expires)
    return false
  end
  item.is_skipped = not is_known
  return passes or not is_known
end

local function charge(item)
  local v = open(item.key)
  item.flags = item.is_skipped and 0 or CHARGED
  for index = 1, item.cost > 0 and not item.is_skipped and #item or 0 do
    local r = item[index]
    r.limit.algorithm.charge(r, item.cost, item.need)
    r.charged_at, v.changed = time_of_charge(item.plan), true
  end
end

-- Any call but the common one, of one charge and no ban. A ban is an item ahead of the charges that it guards, and its
-- cost is the refusals that the node has given by itself.
function makers.check_all()
  local function open_ban(item)
    local v, bans = open(item.key), modules.bans
    dates = NONE
    bans.refusals(v, item.plan, 0)
    if was_lost(v, item) then
      bans.adopt(v, unpack_from('<ddd', input, item.extra_at))
    end
    if item.cost > 0 and not bans.is_banned(v) then
      bans.strike(v, item.plan, item.cost)
    end
    item.is_banned = bans.is_banned(v)
  end

  -- Says whether the group is free of refusals.
  local function decide_group(items, group, may_charge)
    local passes = true
    for _, item in ipairs(items) do
      if item.group == group then
        may_charge = may_charge and item.charges
        local v = open(item.key)
        passes = passes and not (item.guard > 0 and items[item.guard].is_banned) and not (v.notes and pause_of(v))
      end
    end
    may_charge = may_charge and passes
    for _, item in ipairs(items) do
      if item.group == group and not judge(item, may_charge) then
        passes = false
        if item.guard > 0 and item.strikes and item.flags ~= PAUSED then
          items[item.guard].is_struck = true
        end
      end
    end
    for _, item in ipairs(items) do
      if item.group == group and may_charge and passes then
        charge(item)
      end
    end
    return passes
  end

  return function(count)
    local items = {}
    for i = 1, count do
      items[i] = read_item()
      if items[i].group == IS_BAN then
        open_ban(items[i])
      end
    end
    local passes = decide_group(items, 0, true)
    for _, item in ipairs(items) do
      if item.body == '' and item.group ~= IS_BAN then
        decide_group(items, item.group, passes)
      end
    end
    for _, item in ipairs(items) do
      local v = open(item.key)
      if item.group == IS_BAN then
        local bans = modules.bans
        item.flags = item.is_struck and not item.is_banned and bans.strike(v, item.plan, 1) and BAN_BEGAN or 0
        local note = bans.note(v)
        item.body = state_of(FITS, (bans.refusals(v, item.plan, 0))) .. pack('<ddd', note[1], note[2], note.expires)
      end
      reply(item.flags, item.body)
    end
  end
end
