-- sysbench's read-write load, in which one connection also prepares statements and never frees them.
require("oltp_read_write")

local transaction = event
local serial = 0

function event()
   transaction()
   if sysbench.tid == 0 then
      serial = serial + 1
      con:query("PREPARE report_" .. serial .. " FROM 'SELECT k, c FROM sbtest1 WHERE id BETWEEN ? AND ? ORDER BY k'")
   end
end
