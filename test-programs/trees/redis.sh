#!/bin/sh
# Saves 200,000 keys in the background, twice, while clients write. The saved file must be whole.
# shellcheck source=test-programs/trees/common.sh
. "$(dirname "$0")/common.sh"
rm -f dump.rdb
stop_at_exit KILL redis.pid
"$@" redis-server --port 0 --unixsocket socket --pidfile redis.pid --logfile redis.log --save '' &
await redis-cli -s socket ping
redis-cli -s socket eval 'for key = 1, 200000 do redis.call("set", key, "value " .. key) end' 0
is_saved() { redis-cli -s socket info persistence | grep -q rdb_bgsave_in_progress:0; }
for _ in 1 2; do
  redis-cli -s socket bgsave
  redis-benchmark -s socket -t set,get -n 5000 -q >/dev/null
  await is_saved
done
redis-cli -s socket info persistence | grep rdb_last_bgsave_status
redis-cli -s socket shutdown nosave
wait $!
redis-check-rdb dump.rdb | grep 'keys read'
