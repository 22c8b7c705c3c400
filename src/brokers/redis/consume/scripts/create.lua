-- Creates the group on each stream that lacks it. From ARGV[4] on, each stream has the id and the count to start
-- with, or an empty id to be left alone. If ARGV[3] is 1, they hold only for a group that is on none of the
-- streams: an older one starts at the oldest entry.

local exists, is_old = {}, false
for index, stream in ipairs(KEYS) do
  exists[index] = group_on(stream)
  is_old = is_old or exists[index]
end

for index, stream in ipairs(KEYS) do
  local id, count = ARGV[2 + 2 * index], ARGV[3 + 2 * index]
  if not exists[index] and id ~= '' then
    if is_old and ARGV[3] == '1' then
      create_at_oldest(stream)
    else
      redis.call('XGROUP', 'CREATE', stream, group, id, 'MKSTREAM', 'ENTRIESREAD', count)
    end
  end
end
