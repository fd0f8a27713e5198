#!/usr/bin/env bash
# Installs pyarrow==15.0.2 numpy==1.26.4 for Debian's Python 3.11.
source "$(dirname "$0")/../common/install.sh"

install_pip pyarrow==15.0.2 numpy==1.26.4
