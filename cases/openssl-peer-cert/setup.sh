#!/usr/bin/env bash
# Builds an in-memory TLS client and server on Debian's OpenSSL; the client keeps a reference to each peer certificate.
source "$(dirname "$0")/../common/install.sh"

install_apt libssl-dev
build_driver_on openssl "$here/driver.c"
