#!/usr/bin/env bash
# Installs gunicorn, python3-flask.
source "$(dirname "$0")/../common/install.sh"

install_apt gunicorn python3-flask python3
