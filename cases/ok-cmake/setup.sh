#!/usr/bin/env bash
# Installs cmake, g++, make.
source "$(dirname "$0")/../common/install.sh"

install_apt cmake g++ make python3
