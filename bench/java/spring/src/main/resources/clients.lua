-- For wrk: requests from 10,000 clients in turn, built ahead so that wrk stays cheap.
local requests, at = {}, 0

function init()
  for i = 0, 9999 do
    local client = string.format("198.18.%d.%d", math.floor(i / 256), i % 256)
    requests[i] = wrk.format(nil, nil, {["X-Forwarded-For"] = client})
  end
end

function request()
  at = (at + 7919) % 10000
  return requests[at]
end
