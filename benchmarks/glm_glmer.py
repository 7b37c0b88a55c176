"""Ask glmer about the tables of glm_tables.py, and store its answers in tests/reference/.

    python benchmarks/glm_glmer.py [--rscript PATH]

Needs R with lme4 and glmmTMB. Run it again after changing a table or its folds.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import pandas as pd
from glm_tables import GLMER_DEVIANCES, GLMER_ESTIMATES, TABLES, folds_of, load, mean_deviance


def ask_glmer(name: str, question: str, rscript: str) -> dict[str, pd.DataFrame]:
    """The tables that glm_glmer.R writes, by name."""
    X, y = load(name)
    with tempfile.TemporaryDirectory() as folder:
        X.assign(y=y, fold=folds_of(X["task"])).to_csv(Path(folder, "rows.csv"), index=False)
        script = Path(__file__).with_suffix(".R")
        subprocess.run([rscript, script, folder, TABLES[name].family, question], check=True)
        return {path.stem: pd.read_csv(path) for path in Path(folder).iterdir()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rscript", default="Rscript")
    rscript = parser.parse_args().rscript
    estimates, deviances = {}, {}
    for name in TABLES:
        answers = ask_glmer(name, "answers", rscript)
        estimates[name] = answers["estimates"].set_index("term")
        deviances[name] = mean_deviance(name, *load(name), answers["expected"]["expected"])
    pd.concat(estimates, names=["table"]).to_csv(GLMER_ESTIMATES, float_format="%.6g")
    pd.Series(deviances, name="deviance").to_csv(
        GLMER_DEVIANCES, index_label="table", float_format="%.6g"
    )


if __name__ == "__main__":
    main()
