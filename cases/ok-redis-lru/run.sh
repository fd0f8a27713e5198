#!/usr/bin/env bash
source "$(dirname "$0")/../common/redis.sh"

run_redis --maxmemory 12mb --maxmemory-policy allkeys-lru
