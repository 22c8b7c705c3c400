-- Creates the group on each stream that lacks it, and answers 1 for those and 0 for the others.
-- From ARGV[4] on, each stream has the id and the count to start with. If ARGV[3] is 1, they hold only for a
-- group that is on none of the streams: an older one starts at the oldest entry.

local exists, is_old = {}, false
for index, stream in ipairs(KEYS) do
  exists[index] = group_on(stream)
  is_old = is_old or exists[index]
end

local created = {}
for index, stream in ipairs(KEYS) do
  local id, count = ARGV[2 + 2 * index], ARGV[3 + 2 * index]
  if not exists[index] then
    if is_old and ARGV[3] == '1' then
      id, count = '0', redis.call('EXISTS', stream) == 1 and describe(stream).trimmed or 0
    end
    redis.call('XGROUP', 'CREATE', stream, group, id, 'MKSTREAM', 'ENTRIESREAD', count)
  end
  created[index] = exists[index] and 0 or 1
end
return created
