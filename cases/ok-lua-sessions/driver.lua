-- A game lobby: a coroutine for each player's session, which expires 150 rounds after it begins.
local json = require("cjson")
local lpeg = require("lpeg")
local rounds = require("pace")

local LIFETIME, JOINS = 150, 10
local word = lpeg.C(lpeg.R("az", "09") ^ 1)
local command = lpeg.Ct(word * (" " * word) ^ 0)
local sessions = {}
math.randomseed(1)

local function play(player)
   local history = {}
   while true do
      local line = coroutine.yield(json.encode({ player = player, history = history }))
      history[#history + 1] = command:match(line)
      if #history > 5 then
         table.remove(history, 1)
      end
   end
end

rounds(function(number)
   local newest = number * JOINS
   for id = newest - JOINS + 1, newest do
      sessions[id] = coroutine.wrap(play)
      sessions[id]("player" .. id)
      sessions[id - LIFETIME * JOINS] = nil
   end
   for _ = 1, 40 do
      local id = math.random(math.max(1, newest - LIFETIME * JOINS + 1), newest)
      assert(json.decode(sessions[id](("move %d %d"):format(math.random(999), math.random(999)))).player)
   end
end)
