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

