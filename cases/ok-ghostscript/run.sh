#!/usr/bin/env bash
source "$(dirname "$0")/../common/harness.sh"

run_watched /usr/bin/gs -q -dSAFER -dBATCH -dNOPAUSE -dPages="$(scaled 3500)" -sDEVICE=pdfwrite -o "$tmp/out.pdf" "$here/ledger.ps"
tail -c 16 "$tmp/out.pdf" | grep -q %%EOF
