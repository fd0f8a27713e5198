#!/usr/bin/env bash
# Builds a page cache on the lru crate, version 0.6.2. Needs cargo.
source "$(dirname "$0")/../common/install.sh"

build_crate "$here/driver.rs" 'lru = { version = "=0.6.2", default-features = false }'
