#!/usr/bin/env bash
source "$(dirname "$0")/../common/harness.sh"

run_driver "$work/env/bin/node" --expose-gc "$here/driver.js"
