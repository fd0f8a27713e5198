#!/bin/sh
# Runs the named modules of CPython's own tests, and prints how each test ended. With no `-u`,
# none of them uses the network.
set -u
/usr/bin/python3 -m test -j2 --timeout 600 --junit-xml results.xml "$@" >cpython.log 2>&1
/usr/bin/python3 - <<'END' | sort
from xml.etree import ElementTree
for case in ElementTree.parse("results.xml").iter("testcase"):
    print(case.get("name"), *(part.tag for part in case if part.tag in ("failure", "error", "skipped")))
END
