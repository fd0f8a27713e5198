#!/usr/bin/env bash
source "$(dirname "$0")/../common/harness.sh"

run_driver "$work/driver"
