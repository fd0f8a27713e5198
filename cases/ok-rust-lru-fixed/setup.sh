#!/usr/bin/env bash
# Builds a page cache on the lru crate, version 0.6.3. Needs cargo.
source "$(dirname "$0")/../common/install.sh"

build_crate "$here/../rust-lru-clear/driver.rs" 'lru = { version = "=0.6.3", default-features = false }'
