# shellcheck shell=bash
source "$(dirname "$0")/../common/harness.sh"

# run_mariadb SCRIPT: MariaDB under the load of a sysbench script, which ends by asking it to shut down.
run_mariadb() {
    local rate=300
    if [[ ${CASE_UNPACED:-0} == 1 ]]; then rate=0; fi
    cp -r "$work/data" "$tmp/data"
    start_server /usr/sbin/mariadbd --no-defaults --user="$(id -un)" --datadir="$tmp/data" --tmpdir="$tmp" \
        --skip-networking --socket="$tmp/socket" --pid-file="$tmp/pid" --log-error="$tmp/server.log" \
        --innodb-buffer-pool-size=64M --innodb-buffer-pool-size-max=64M --innodb-log-file-size=16M \
        --innodb-use-native-aio=0 --innodb-flush-log-at-trx-commit=0
    await_server mariadb-admin --no-defaults --socket="$tmp/socket" --user=root ping
    LUA_PATH="$common/?.lua;;" sysbench "$1" --db-driver=mysql --mysql-socket="$tmp/socket" --mysql-user=root \
        --tables=4 --table-size=10000 --range-size=20 --rand-type=uniform --rand-seed=1 --threads=2 --verbosity=1 \
        --time=0 --rate="$rate" --events="$(scaled 1000)" run
    await_exit
}
