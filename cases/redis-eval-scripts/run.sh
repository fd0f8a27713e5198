#!/usr/bin/env bash
source "$(dirname "$0")/../common/redis.sh"

# shellcheck disable=SC2119 # The defaults are the case.
run_redis
