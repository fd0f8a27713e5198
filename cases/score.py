#!/usr/bin/env python3
"""Does unbury name each real leak first and alone, and stay quiet on each healthy program?

    score.py UNBURY [--only PATTERN] [--kind lost|growing|mapping|control] [--language python|other]
                    [--set first|second] [--sample] [--replay]

A leak passes when finding 1 is the leak of truth.json, is not minor, holds at least a third of it, and every
other finding is minor or part of the same leak. In a Python case, its `script_line` must be in the right function.
A control passes when the verdict is not inconclusive and every finding is minor.
Each case runs at CASE_SCALE (default 3, about ten seconds), and leaves its recording under --work.
"""
import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

Json = dict[str, Any]


def has(pattern: str, frame: Json | None, field: str = "function") -> bool:
    return bool(re.search(pattern, (frame or {}).get(field) or ""))


def is_the_leak(truth: Json, finding: Json) -> bool:
    if "script_function" in truth and has(truth["script_function"], finding.get("script_line")):
        return True
    pattern, field = (re.escape(truth["module"]), "module") if truth.get("stripped") else (truth["function"], "function")
    return any(has(pattern, frame, field) for frame in finding["stack"])


def judge(truth: Json, report: Json) -> list[str]:
    """What is wrong with the report."""
    if not any(process.get("allocations") for process in report.get("processes", [])):
        return ["nothing recorded"]
    serious = [finding for finding in report["findings"] if not finding.get("minor")]
    if not truth["leak"]:
        growing = sum(finding["kind"] == "growing" for finding in serious)
        alarms = [f"{growing} growing and {len(serious) - growing} lost"] if serious else []
        return alarms + ["inconclusive"] * (report["verdict"] == "inconclusive")
    pieces = [finding for finding in serious if is_the_leak(truth, finding)]
    if not pieces:
        return [f"missed among {len(serious)}"]
    # Growth is measured from the end of warm-up and sizes vary by run, so the bound is loose.
    least = truth["about_bytes"] * float(os.environ["CASE_SCALE"]) / 3
    faults = {
        "not first": pieces[0] is not report["findings"][0],
        "only a fragment": pieces[0]["bytes"] < least,
        f"{len(serious) - len(pieces)} others": len(serious) > len(pieces),
        "no script line": "script_function" in truth and not has(truth["script_function"], pieces[0].get("script_line")),
    }
    return [fault for fault, present in faults.items() if present]


def install(case: Path, work: Path) -> bool:
    return not subprocess.run([case / "setup.sh", work], check=False, stdout=subprocess.DEVNULL).returncode


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("unbury", type=Path)
    parser.add_argument("--cases", type=Path, default=Path(__file__).parent)
    parser.add_argument("--work", type=Path, default=Path(tempfile.gettempdir()) / "unbury-leaks")
    parser.add_argument("--only", default="")
    parser.add_argument("--kind", action="append")
    parser.add_argument("--language", choices=["python", "other"])
    parser.add_argument("--set", choices=["first", "second"])
    parser.add_argument("--sample", action="store_true")
    parser.add_argument("--replay", action="store_true", help="judge the last run's recordings again, in seconds")
    parser.add_argument("--jobs", type=int, default=2, help="cases at once; a verdict must not depend on it")
    args = parser.parse_args()
    os.environ.setdefault("CASE_SCALE", "3")
    truths = {path.parent: json.loads(path.read_text()) for path in sorted(args.cases.resolve().glob("*/truth.json"))}
    cases = [case for case, truth in truths.items()
             if re.search(args.only, case.name)
             and (not args.kind or (truth["kind"] or "control") in args.kind)
             and args.language in (None, truth.get("language", "other"))
             and args.set in (None, truth.get("set", "first"))]
    installed = {case: args.replay or install(case, args.work / case.name) for case in cases}

    def passes(case: Path) -> bool:
        work = args.work / case.name
        report = work / "report.json"
        report.unlink(missing_ok=True)
        recording = work / "recording.unbury"
        prefix = [args.unbury.resolve(), "run", *["--sample"] * args.sample, "-o", recording, "--json", report, "--"]
        replay = [args.unbury.resolve(), "report", recording, "-o", report]
        command = replay if args.replay else [case / "run.sh", work, *prefix]
        ran = installed[case] and not subprocess.run(command, check=False, capture_output=True, timeout=900).returncode
        faults = judge(truths[case], json.loads(report.read_text())) if ran and report.exists() else ["did not run"]
        print(f"FAIL {case.name}: {', '.join(faults)}" if faults else f"ok   {case.name}", flush=True)
        return not faults

    with ThreadPoolExecutor(args.jobs) as pool:
        failed = [case.name for case, passed in zip(cases, pool.map(passes, cases)) if not passed]
    print(f"{len(cases) - len(failed)}/{len(cases)} cases" + (f"; not: {', '.join(failed)}" if failed else ""))
    sys.exit(bool(failed) or not cases)


if __name__ == "__main__":
    main()
