"""Data in the format of UCI's wine-quality files: 11 measurements and a score, with semicolons.

The task is to tell wines that scored 6 or more from the rest. Every fifth row is held out.
"""

import argparse
import csv
from typing import Any

import numpy as np
from howdah.filesystem import resolve_filesystem_and_path

FEATURES = 11


def parse_arguments(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", help="such as hdfs:///user/me/winequality-red.csv")
    parser.add_argument("model_dir", help="such as hdfs:///user/me/wine")
    parser.add_argument("--on", default="yarn", help="yarn or local")
    parser.add_argument("--memory", default="2 GiB", help="for each task")
    return parser.parse_args()


def load(url: str, held_out: bool = False) -> tuple[Any, Any]:
    """Measurements, scaled by the training rows' mean and deviation; and labels of 0 or 1."""
    fs, path = resolve_filesystem_and_path(url)
    with fs.open(path, "r", encoding="utf-8-sig", newline="") as file:
        rows = [row for row in csv.reader(file, delimiter=";") if row][1:]
    if not rows or any(len(row) != FEATURES + 1 for row in rows):
        raise ValueError(f"{url} needs a header, then rows of 12 numbers between semicolons")
    table = np.array(rows, dtype=np.float32)
    is_held_out = np.arange(len(table)) % 5 == 0
    training, chosen = table[~is_held_out, :FEATURES], table[is_held_out == held_out]
    features = (chosen[:, :FEATURES] - training.mean(axis=0)) / training.std(axis=0)
    return features, (chosen[:, FEATURES:] >= 6).astype(np.float32)
