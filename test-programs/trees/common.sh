# shellcheck shell=sh
# Each script here starts a server behind the command in its arguments, uses it, and stops it.
set -eu

# Repeats a command until it works. The limit is only against a hang.
await() {
  for _ in $(seq 600); do
    if "$@" >/dev/null 2>&1; then return; fi
    sleep 0.1
  done
  echo "gave up on: $*" >&2
  exit 1
}

# However the script ends, this signal goes to the process that the file names.
stop_at_exit() {
  # shellcheck disable=SC2064
  trap "[ ! -e '$2' ] || kill -$1 \$(head -1 '$2')" EXIT
}
