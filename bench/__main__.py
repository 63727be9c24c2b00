"""The command line of `./dev bench`."""

import argparse
import json
import sys
from dataclasses import asdict
from pathlib import Path

from bench import machine, report
from bench.engines import NCNN, ONNX_RUNTIME, OPENVINO
from bench.harness import CPUS
from bench.options import Options
from bench.paths import CACHE
from bench.preloading import pose_as
from bench.suites import SUITES

PEERS = {"onnxruntime": ONNX_RUNTIME, "openvino": OPENVINO, "ncnn": NCNN}


def parse_arguments() -> argparse.Namespace:
    suites = "".join(f"\n  {name:<14}{suite.__doc__}" for name, suite in SUITES.items())
    parser = argparse.ArgumentParser(
        prog="./dev bench",
        description=f"Times Smalti beside its peers, and prints Markdown.\n\nsuites:{suites}",
        epilog="example: ./dev bench models --only resnet18 --threads 1 --peers onnxruntime",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help="all of them by default")
    add("--only", nargs="+", default=[], metavar="GLOB", help="workloads, such as 'resnet*'")
    add("--threads", nargs="+", type=int, metavar="N", help="CPU counts (default: one, and all)")
    add("--peers", nargs="*", choices=PEERS, default=list(PEERS), help="for the models suite")
    add("--turns", type=int, metavar="N", help="more turns give steadier medians")
    add("--cpu", choices=["avx2", "avx512"], help="hide newer instructions from all contestants")
    add("--smoke", action="store_true", help="only show that the suites run")
    add("--json", type=Path, default=CACHE / "results.json", metavar="FILE", help="the results")
    add("--chart", type=Path, metavar="FILE", help="draw the jobs suite's ratios as an SVG")
    arguments = parser.parse_args()

    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"no suite {', '.join(sorted(unknown))}; choose from {', '.join(SUITES)}")
    arguments.threads = arguments.threads or sorted({1, len(CPUS)})
    if not all(1 <= count <= len(CPUS) for count in arguments.threads):
        parser.error(f"--threads takes counts from 1 to {len(CPUS)} on this machine")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    peers = [PEERS[name] for name in arguments.peers]
    options = Options(arguments.threads, arguments.only, peers, arguments.turns, arguments.smoke)
    arguments.json.parent.mkdir(parents=True, exist_ok=True)
    if arguments.cpu:
        pose_as(arguments.cpu)

    tables = [machine.describe()]
    print(report.markdown(tables[0]), flush=True)
    for name in arguments.suites or SUITES:
        print(f"{name}:", file=sys.stderr)
        table = SUITES[name](options)
        if table.rows:
            tables.append(table)
            print(report.markdown(table), flush=True)
            arguments.json.write_text(json.dumps([asdict(t) for t in tables], indent=1) + "\n")
    if len(tables) == 1:
        sys.exit(f"No workload matches {' '.join(options.only)}" if options.only else "Nothing ran")
    print(f"Saved the results as {arguments.json}", file=sys.stderr)

    if arguments.chart:
        bars = {label: ratio for table in tables for label, ratio in table.bars.items()}
        if not bars:
            sys.exit("The chart shows the jobs suite, which did not run")
        arguments.chart.write_text(report.chart(bars))


if __name__ == "__main__":
    main()
