# shellcheck shell=bash
# What each run.sh sources. Its usage is: run.sh WORKDIR [PREFIX COMMAND...]
# A run.sh exits 0 when the whole workload ran, whatever status the prefix command gives.
# Sets $here (the case's folder), $common, $work, and $tmp, which is removed at exit.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
common=$(cd "$here/../common" && pwd)
work=$(cd "${1:?usage: run.sh WORKDIR [PREFIX COMMAND...]}" && pwd)
prefix=("${@:2}")
export CASE_SCALE=${CASE_SCALE:-1}
tmp=$(mktemp -d)
# A server's workers may run as another user.
chmod 755 "$tmp"
server=

clean_up() {
    if [[ -n $server ]]; then
        # The prefix command may be the server's parent, so signal both.
        if [[ -s $tmp/pid ]]; then kill "$(head -n 1 "$tmp/pid")" 2>/dev/null || true; fi
        kill "$server" 2>/dev/null || true
        wait "$server" || true
    fi
    rm -rf "$tmp"
}
trap clean_up EXIT
trap 'exit 143' TERM INT

# scaled NUMBER: prints the number times CASE_SCALE, rounded down.
scaled() {
    awk -v "number=$1" -v "scale=$CASE_SCALE" 'BEGIN { printf "%d\n", number * scale }'
}

# run_watched COMMAND...: runs the program under test, behind the prefix command.
run_watched() {
    "${prefix[@]}" "$@" || echo "run.sh: command exited with status $?" >&2
}

# run_driver COMMAND...: the same for a paced driver, which writes $tmp/done after its last round.
run_driver() {
    run_watched "$@" "$tmp"
    test -e "$tmp/done"
}

# run_python_driver: the case's driver.py, on what install_pip installed.
run_python_driver() {
    export PYTHONPATH="$work/site:$common" PYTHONHASHSEED=0 OPENBLAS_NUM_THREADS=1
    run_driver /usr/bin/python3 -B "$here/driver.py"
}

# generate SCRIPT [ARGUMENT...]: runs a Python script that makes input or load. It is not watched.
generate() {
    PYTHONPATH=$common /usr/bin/python3 -B "$1" "$tmp" "${@:2}"
}

free_port() {
    /usr/bin/python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])'
}

# listens PORT
listens() {
    (exec 3<>"/dev/tcp/127.0.0.1/$1")
}

# start_server COMMAND...: starts the program under test in the background, behind the prefix command.
start_server() {
    "${prefix[@]}" "$@" &
    server=$!
}

# await_server PROBE...: returns once the probe succeeds. A slow prefix command can take minutes to get there.
await_server() {
    local deadline=$((SECONDS + 300))
    until "$@" >/dev/null 2>&1; do
        if ((SECONDS > deadline)) || ! kill -0 "$server" 2>/dev/null; then
            echo "run.sh: the server did not start" >&2
            if [[ -e $tmp/server.log ]]; then cat "$tmp/server.log" >&2; fi
            exit 1
        fi
        sleep 0.1
    done
}

# await_exit: for a server that its load has asked to shut down.
await_exit() {
    wait "$server" || echo "run.sh: command exited with status $?" >&2
    server=
}

# stop_server: the prefix command has to pass this signal on.
stop_server() {
    kill -TERM "$server"
    await_exit
}

# write_pages: the 200 files that get_pages asks for, under $tmp/www.
write_pages() {
    local page
    mkdir -p "$tmp/www/item"
    for page in {0..199}; do seq "$page" $((page * 5 + 100)) >"$tmp/www/item/$page.html"; done
}

# get_pages PORT REQUESTS: waits for a web server, sends it that many requests a round, and stops it.
get_pages() {
    await_server listens "$1"
    generate "$common/get_pages.py" "$1" "$2"
    stop_server
}
