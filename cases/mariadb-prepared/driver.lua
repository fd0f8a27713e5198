-- Ordinary OLTP load; one connection also prepares statements and never deallocates them.
-- CASE_CORRECT=1 removes the leak.
require("oltp")

local correct = os.getenv("CASE_CORRECT") == "1"
local transaction = event
local serial = 0

function event()
   transaction()
   if sysbench.tid == 0 then
      serial = serial + 1
      local name = "report_" .. serial
      con:query("PREPARE " .. name .. " FROM 'SELECT k, c FROM sbtest1 WHERE id BETWEEN ? AND ? ORDER BY k'")
      con:query("EXECUTE " .. name .. " USING 10, 20")
      if correct then
         con:query("DEALLOCATE PREPARE " .. name)
      end
   end
end
