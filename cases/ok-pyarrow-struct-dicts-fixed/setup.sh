#!/usr/bin/env bash
# Installs pyarrow==16.1.0 numpy==1.26.4 for Debian's Python 3.11.
source "$(dirname "$0")/../common/install.sh"

install_pip pyarrow==16.1.0 numpy==1.26.4
