-- Ordinary OLTP load, for sysbench.
-- CASE_SCALE=N multiplies the transactions (see mariadb.sh).
require("oltp_read_write")

-- The first connection outlives the others and is still open at shutdown,
-- as a pooled connection would be.
local disconnect = thread_done
function thread_done()
   if sysbench.tid ~= 0 then
      return disconnect()
   end
   repeat
      local open = con:query_row("SELECT COUNT(*), SLEEP(0.02) FROM information_schema.processlist WHERE db = 'sbtest'")
   until tonumber(open) == 1
   con:query("SHUTDOWN")
end
