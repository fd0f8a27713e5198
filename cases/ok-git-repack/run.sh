#!/usr/bin/env bash
source "$(dirname "$0")/../common/harness.sh"

export GIT_DIR=$tmp/repository GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1
/usr/bin/git init --quiet --bare --initial-branch=main
generate "$here/driver.py" | /usr/bin/git fast-import --quiet
run_watched /usr/bin/git repack -a -d -f --quiet --threads=1 --window=50 --no-write-bitmap-index
# This file is the last thing that a repack writes.
test -s "$GIT_DIR/objects/info/packs"
