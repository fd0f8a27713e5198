#!/usr/bin/env bash
# Installs pandas 2.2.3 in a virtual environment.
source "$(dirname "$0")/../common/install.sh"

install_apt python3-venv python3
if ! "$work/venv/bin/python" -c 'import pandas' 2>/dev/null; then
    /usr/bin/python3 -m venv "$work/venv"
    "$work/venv/bin/pip" install -q pandas==2.2.3
fi
