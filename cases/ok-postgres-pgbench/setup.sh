#!/usr/bin/env bash
# Installs Debian 12's PostgreSQL 15.
source "$(dirname "$0")/../common/install.sh"

install_apt postgresql-15
