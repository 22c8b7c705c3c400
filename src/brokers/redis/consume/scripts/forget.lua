-- Takes the member off the group's list. DELCONSUMER discards pending entries, so it must have none.

if group_on(KEYS[1]) and #redis.call('XPENDING', KEYS[1], group, '-', '+', 1, member) == 0 then
  redis.call('XGROUP', 'DELCONSUMER', KEYS[1], group, member)
end
