#!/usr/bin/env bash
# Installs graphviz.
source "$(dirname "$0")/../common/install.sh"

install_apt graphviz python3
