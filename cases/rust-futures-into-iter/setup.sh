#!/usr/bin/env bash
# Builds a client that hedges its requests on futures-util 0.3.31. Needs cargo.
source "$(dirname "$0")/../common/install.sh"

build_crate "$here/driver.rs" 'futures-util = { version = "=0.3.31", default-features = false, features = ["std"] }'
