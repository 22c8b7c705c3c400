-- Sets the idle time of the entries from ARGV[5] on to zero or, given a count of deliveries and a time in ARGV[3]
-- and ARGV[4], gives them back. XCLAIM would forget those that were trimmed, so the next claim is left to report them.

local stream, deliveries = KEYS[1], ARGV[3]
if not group_on(stream) then
  return
end
local extent, gives_back = describe(stream), deliveries ~= ''
local options = gives_back and { 'TIME', ARGV[4], 'RETRYCOUNT', deliveries } or {}
local has_lost = false
for index = 5, #ARGV do
  local id = ARGV[index]
  if not is_trimmed(id, extent) then
    -- With JUSTID, Redis sends no fields and counts no delivery.
    redis.call('XCLAIM', stream, group, member, 0, id, 'JUSTID', unpack(options))
  elseif gives_back and not has_lost then
    has_lost = #redis.call('XPENDING', stream, group, id, id, 1) > 0
  end
end
if has_lost then
  -- A server that is out of memory refuses this, and the entries are found once they have been idle.
  redis.pcall('XGROUP', 'CREATECONSUMER', stream, group, TRIMMED)
end
