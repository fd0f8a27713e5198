# shellcheck shell=bash
source "$(dirname "$0")/../common/harness.sh"

# PostgreSQL refuses to run as root. In a user namespace it has another name for the same files,
# so the prefix command, which runs in there too, can still write its results.
not_root=()
if ((EUID == 0)); then not_root=(unshare --map-user=65534 --map-group=65534); fi
prefix=("${not_root[@]}" "${prefix[@]}")
export PGHOST=$tmp PGPORT=5432 PGUSER=postgres PGDATABASE=postgres

# start_postgres BINDIR: a new cluster, on a Unix socket.
start_postgres() {
    bin=$1
    "${not_root[@]}" "$bin/initdb" --no-sync --no-locale --encoding=UTF8 --auth=trust --username=postgres "$tmp/data" >/dev/null
    start_server "$bin/postgres" -D "$tmp/data" -k "$tmp" -c listen_addresses= -c external_pid_file="$tmp/pid" \
        -c fsync=off -c shared_buffers=32MB -c log_min_messages=fatal
    await_server "$bin/pg_isready"
}

# run_pgbench RATE TRANSACTIONS [OPTION...]: the rate is in all, and the transactions are for each client at scale 1.
run_pgbench() {
    local pace=(--rate="$1")
    if [[ ${CASE_UNPACED:-0} == 1 ]]; then pace=(); fi
    "$bin/pgbench" --no-vacuum --random-seed=1 "${pace[@]}" --transactions="$(scaled "$2")" "${@:3}" >/dev/null
}

stop_postgres() {
    kill -INT "$(head -n 1 "$tmp/pid")"
    await_exit
}
