#!/usr/bin/env bash
# Builds a status reporter on Debian's yaml-cpp 0.7.
source "$(dirname "$0")/../common/install.sh"

install_apt libyaml-cpp-dev
build_driver_on yaml-cpp "$here/driver.cpp"
