#!/usr/bin/env bash
source "$(dirname "$0")/../common/harness.sh"

run_driver "$work/env/bin/php" -d memory_limit=-1 "$here/driver.php"
