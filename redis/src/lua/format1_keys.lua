-- Looking for what release 0.1.0 stored. A plan lists, for each limit and then for a ban, the names under which that may be.
-- Those of the plan itself come first.
local FORMAT_1, try_call = ARGV[2], redis.pcall
local ALL_NAMES = 0

-- The values under one list of names, and the start of their keys. A slot that is moving may hide them.
local function get_format_1(key, plan, index)
  if not plan.names then
    local from, count, all = plan.rest_at, nil, {}
    plan.names, plan.tag_end = { [ALL_NAMES] = all }, string.find(key, '}', 1, true)
    for list = 1, #plan + 1 do
      count, from = unpack_from('<I2', input, from)
      plan.names[list] = {}
      for i = 1, count do
        plan.names[list][i], from = unpack_from('<I2c0', input, from)
        all[#all + 1] = plan.names[list][i]
      end
    end
  end
  local start, names = FORMAT_1 .. sub(key, #FORMAT_1 + 1, plan.tag_end), plan.names[index]
  if #names == 1 then
    return try_call('MGET', start .. names[1]), start
  end
  local keys = {}
  for i = 1, #names do
    keys[i] = start .. names[i]
  end
  return try_call('MGET', unpack(keys)), start
end
