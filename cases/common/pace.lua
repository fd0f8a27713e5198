-- A fixed amount of work in 300 rounds, spread over at least 3 seconds.
-- CASE_SCALE=N multiplies the rounds and CASE_UNPACED=1 drops the waits.
local clock = require("socket") -- Lua itself cannot sleep

return function(one_round)
   local start = clock.gettime()
   for number = 1, math.floor(300 * tonumber(os.getenv("CASE_SCALE") or "1")) do
      one_round(number)
      local wait = start + number / 100 - clock.gettime()
      if wait > 0 and os.getenv("CASE_UNPACED") ~= "1" then
         clock.sleep(wait)
      end
   end
   assert(io.open(arg[1] .. "/done", "w")):close()
end
