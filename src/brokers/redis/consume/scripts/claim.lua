-- Claims up to ARGV[4] entries that have been idle for ARGV[3] ms or, given an id in ARGV[5], those that are
-- pending under this member's name from that id on. XCLAIM alone would forget trimmed entries without a word.
-- Answers {how many pending entries were lost, the rows of XPENDING, entries}.

local stream, min_idle, count, inherit_from = KEYS[1], ARGV[3], ARGV[4], ARGV[5]
-- Only an entry that was given back has been idle for ten years.
local GIVEN_BACK_MS = 10 * 365 * 86400 * 1000

-- A trimmed entry that a live member still holds is not lost: it may yet be acknowledged.
local function is_abandoned(owner, idle)
  if owner == member then
    return inherit_from or idle > GIVEN_BACK_MS
  end
  return idle >= tonumber(min_idle)
end

local function drop_lost(extent, pending)
  local rows = redis.call('XPENDING', stream, group, '-', extent.length == 0 and '+' or '(' .. extent.first, pending)
  local is_flagged = #rows > 0 and find(redis.call('XINFO', 'CONSUMERS', stream, group), TRIMMED)
  local lost = 0
  for _, row in ipairs(rows) do
    if is_flagged or is_abandoned(row[2], row[3]) then
      lost = lost + redis.call('XACK', stream, group, row[1])
    end
  end
  if is_flagged then
    redis.call('XGROUP', 'DELCONSUMER', stream, group, TRIMMED)
  end
  return lost
end

local state = group_on(stream)
if not state or state.pending == 0 then
  return { 0, {}, {} }
end
local extent = describe(stream)
local lost = drop_lost(extent, state.pending)
if lost > 0 or extent.length == 0 then
  return { lost, {}, {} }
end

local rows
if inherit_from then
  local from = is_trimmed(inherit_from, extent) and extent.first or inherit_from
  rows = redis.call('XPENDING', stream, group, from, '+', count, member)
else
  rows = redis.call('XPENDING', stream, group, 'IDLE', min_idle, extent.first, '+', count)
end
local ids = {}
for index, row in ipairs(rows) do
  ids[index] = row[1]
end
return { 0, rows, #ids > 0 and redis.call('XCLAIM', stream, group, member, 0, unpack(ids)) or {} }
