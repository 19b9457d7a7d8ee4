-- The short way for the usual call: one that passes, on values that are new or have just the records of its limits. It
-- writes nothing until every limit has passed, so it can give up at any point and leave the call to checks.lua.

-- Decides calls until it meets one that is not usual.
local function decide_usual_calls()
  -- Four entries for each value that the call in hand is to write, and the last call that meant to write each key.
  local writes, writers = { nil, nil, nil, nil }, {}
  now = clock
  while at <= size do
    local verb, count, from = unpack_from('<BI4', input, at)
    if verb > CHECK_ALL then
      return
    end
    -- A ban's record comes first in its value, and is followed by those of the next item, if that has the same key.
    local answer, queued, ban_key, body = '', 0, nil, ''
    for _ = 1, count do
      local plan, key, _, group, charges, only, if_known, _, cost, need, wait, heard, extra =
        unpack_from(ITEM, input, from)
      plan, dates, from = plans[plan], NONE, from + ITEM_SIZE + extra
      local bytes, is_ban = stored[key], group == IS_BAN
      local is_plain = group == 0 and charges == 1 and if_known == 0 and cost > 0 and need > 0 or is_ban and cost == 0
      if not is_plain or plan.has_log or plan.has_permits or values[key] or writers[key] == at then
        return
      elseif key ~= ban_key then
        if stored[ban_key] then
          return
        end
        body = ''
      end
      local created, written, skew, expires = clock, clock, 0, 0
      if not bytes then
        local old = get_format_1(KEYS[key], plan, ALL_NAMES)
        for i = 1, #old do
          if old[i] then
            return
          end
        end
      elseif
        #bytes % RECORD_SIZE == HEADER_SIZE and (is_ban or #bytes == HEADER_SIZE + #body + #plan * RECORD_SIZE)
      then
        created, written, skew, expires = unpack_from(HEADER, bytes)
      else
        return
      end
      -- The clock has stepped back, or Redis may have lost what the node has heard of.
      if skew > 0 or written > clock or heard >= 0 and (not bytes or created > heard) then
        return
      end
      if plan.has_dates then
        dates = read_dates(plan, from - extra)
      end
      answer = answer .. pack('<Bd', is_ban and 0 or CHARGED, now)
      for index = 1, #plan do
        local limit, place = plan[index], HEADER_SIZE + #body + 1
        local algorithm, own, charged_at, a, b, c, d = limit.algorithm, limit.bytes, 0, 0, 0, 0, 0
        if bytes and place < #bytes then
          own, charged_at, a, b, c, d = unpack_from(RECORD, bytes, place)
        end
        if own ~= limit.bytes then
          return
        end
        local r = algorithm.new(limit, a, b, c, d)
        if limit.anchor then
          algorithm.redate(r)
        end
        algorithm.advance(r)
        answer = answer .. pack(STATE, FITS, algorithm.fields(r))
        if is_ban then
          answer, body = answer .. pack('<ddd', 0, 0, 0), body .. pack(RECORD, own, charged_at, a, b, c, d)
        elseif need <= limit.capacity and algorithm.fits(r, need, wait, only == 1) then
          algorithm.charge(r, cost, need)
          body = body .. pack(RECORD, own, time_of_charge(plan), algorithm.fields(r))
          expires = max(expires, expiry_of(r))
        else
          return
        end
      end
      ban_key = is_ban and key
      if not is_ban then
        writes[queued + 1], writes[queued + 2], writes[queued + 3], writes[queued + 4] = key, created, expires, body
        writers[key], queued = at, queued + 4
      end
    end
    if stored[ban_key] then
      return
    end
    for i = 1, queued, 4 do
      stored[writes[i]] = write(KEYS[writes[i]], writes[i + 1], 0, writes[i + 2], writes[i + 3])
    end
    at, replied, replies[replied + 1] = from, replied + 1, answer
  end
end

-- A run without calls is a probe, which must fail where a call could not write.
if at > size then
  call('SET', KEYS[1], '', 'PX', 1000)
end
decide_usual_calls()
-- Defining the functions that follow takes as long as several usual calls.
if at > size then
  return table.concat(replies)
end
