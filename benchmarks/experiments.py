"""Run the papers' experiments in full. Stop at any time: a later run resumes where this one was.

Results go to benchmarks/results/NAME.csv, which the notebooks draw.
"""

import argparse

from common import RESULTS

from mtl_manifold_miqp.experiments import manifold_paper, miqp_paper, miqp_scaling, miqp_variants

STUDIES = [
    *manifold_paper.STUDIES,
    *miqp_paper.STUDIES,
    *miqp_scaling.STUDIES,
    *miqp_variants.STUDIES,
]


def main() -> None:
    studies = {study.name: study for study in STUDIES}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(studies)}; by default, all")
    parser.add_argument("--fresh", action="store_true", help="discard their saved results first")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in studies]:
        parser.error(f"there is no study {unknown[0]!r}; choose from {', '.join(studies)}")
    for study in map(studies.__getitem__, arguments.names or studies):
        if arguments.fresh:
            study.path(RESULTS).unlink(missing_ok=True)
        print(f"{study.path(RESULTS)}: {len(study.run(RESULTS, verbose=True)):,} rows")


if __name__ == "__main__":
    main()
