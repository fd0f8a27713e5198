# shellcheck shell=bash
source "$(dirname "$0")/../common/harness.sh"

# run_redis [OPTION...]: Redis under the load of the case's driver.py, which ends by asking it to shut down.
run_redis() {
    start_server /usr/bin/redis-server --port 0 --unixsocket "$tmp/socket" --dir "$tmp" --save "" \
        --pidfile "$tmp/pid" --logfile "$tmp/server.log" "$@"
    await_server redis-cli -s "$tmp/socket" ping
    generate "$here/driver.py"
    await_exit
}
