-- Stands before each of the other scripts.

local group, member = ARGV[1], ARGV[2]

-- A group lists this consumer while it has pending entries that were trimmed and then given back.
local TRIMMED = 'sluicegate-trimmed'

local function record(list)
  local named = {}
  for index = 1, #list, 2 do
    named[list[index]] = list[index + 1]
  end
  return named
end

local function find(lists, name)
  for _, list in ipairs(lists) do
    local named = record(list)
    if named.name == name then
      return named
    end
  end
  return false
end

local function group_on(stream)
  return redis.call('EXISTS', stream) == 1 and find(redis.call('XINFO', 'GROUPS', stream), group)
end

-- Lua's numbers cannot hold 64 bits, so the digits are compared.
local function precedes(id, other)
  local left, left_sequence = id:match('(%d+)%-(%d+)')
  local right, right_sequence = other:match('(%d+)%-(%d+)')
  if left == right then
    left, right = left_sequence, right_sequence
  end
  return #left < #right or (#left == #right and left < right)
end

local function describe(stream)
  local info = record(redis.call('XINFO', 'STREAM', stream))
  local first = info['recorded-first-entry-id']
  local has_hole = info.length > 0 and precedes(first, info['max-deleted-entry-id'])
  return {
    length = info.length,
    added = info['entries-added'],
    -- At most so many lay before the first. Of those deleted in mid-stream, Redis shows only one.
    trimmed = info['entries-added'] - info.length - (has_hole and 1 or 0),
    first = first,
    last = info['last-generated-id'],
  }
end

local function is_trimmed(id, extent)
  return extent.length == 0 or precedes(id, extent.first)
end

local function set_position(stream, last, count)
  redis.call('XGROUP', 'SETID', stream, group, last, 'ENTRIESREAD', count)
end

local function create_at_oldest(stream)
  local count = redis.call('EXISTS', stream) == 1 and describe(stream).trimmed or 0
  redis.call('XGROUP', 'CREATE', stream, group, '0', 'MKSTREAM', 'ENTRIESREAD', count)
end

-- XINFO STREAM copies two whole entries, which an idle group is spared. An emptied stream shows no lag.
local function describe_unless_idle(stream, state)
  local is_idle = state['entries-read'] and state.lag == 0 and redis.call('XLEN', stream) > 0
  return not is_idle and describe(stream)
end

-- Redis has no count for a group that is behind an XDEL or was created in mid-stream. That doubt is reported too.
local function is_overtaken(state, extent)
  local last, count = state['last-delivered-id'], state['entries-read']
  return precedes(last, extent.last)
    and (extent.length == 0 or (precedes(last, extent.first) and extent.trimmed > (count or 0)))
end

-- The ids of the pending entries that were trimmed. One that a live member still holds may yet be acknowledged.
local function lost_pending(stream, state, extent, min_idle, inherits)
  -- Only an entry that was given back has been idle for ten years.
  local GIVEN_BACK_MS = 10 * 365 * 86400 * 1000
  local function is_abandoned(owner, idle)
    if owner == member then
      return inherits or idle > GIVEN_BACK_MS
    end
    return idle >= tonumber(min_idle)
  end

  local before_first = extent.length == 0 and '+' or '(' .. extent.first
  local rows = redis.call('XPENDING', stream, group, '-', before_first, state.pending)
  local is_flagged = #rows > 0 and find(redis.call('XINFO', 'CONSUMERS', stream, group), TRIMMED)
  local ids = {}
  for _, row in ipairs(rows) do
    if is_flagged or is_abandoned(row[2], row[3]) then
      ids[#ids + 1] = row[1]
    end
  end
  return ids
end

