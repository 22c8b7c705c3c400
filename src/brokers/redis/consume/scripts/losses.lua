-- Finds what the group has lost. ARGV[3] is the idle time of an abandoned entry, and ARGV[4] is 1 if the member
-- inherits what is pending under its name. If ARGV[5] is 1, it moves the group past the losses, as no other script does.
-- Answers {the group is gone, unread entries are gone, how many pending ones are} for each stream.

local min_idle, inherits, writes_off = ARGV[3], ARGV[4] == '1', ARGV[5] == '1'

local function look(stream)
  local state = group_on(stream)
  if not state then
    if writes_off then
      create_at_oldest(stream)
    end
    return { 1, 0, 0 }
  end
  local extent = describe_unless_idle(stream, state)
  local overtaken = extent and is_overtaken(state, extent)
  local lost = state.pending > 0 and lost_pending(stream, state, extent or describe(stream), min_idle, inherits) or {}
  if writes_off and overtaken then
    -- The lost entries count as read.
    set_position(stream, extent.length == 0 and extent.last or state['last-delivered-id'], extent.trimmed)
  end
  if writes_off and #lost > 0 then
    for _, id in ipairs(lost) do
      redis.call('XACK', stream, group, id)
    end
    redis.call('XGROUP', 'DELCONSUMER', stream, group, TRIMMED)
  end
  return { 0, overtaken and 1 or 0, #lost }
end

local answers = {}
for index, stream in ipairs(KEYS) do
  answers[index] = look(stream)
end
return answers
