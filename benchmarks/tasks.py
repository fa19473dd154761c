"""Accuracy on the everyday tasks, tuned on the training data alone, key by key."""

import importlib.metadata

import jax
import numpy as np
from reservoirpy import datasets

import jaxesn as jx
from jaxesn.sklearn import ESNClassifier

from .common import Report, machine, once, parser


def filter_error(inputs, targets, training, size, seed):
    how = {"size": size, "key": jax.random.key(seed), "progress": False}
    found = jx.autofit(inputs[:training], targets[:training], **how)
    outputs = jx.predict(found.model, inputs[training:], found.state)[0]
    return float(jx.nmse(outputs, targets[training:]))


def narma(seed):
    return filter_error(*jx.systems.narma(7000, key=jax.random.key(100 + seed)), 5000, 400, seed)


def laser(seed):
    series = np.asarray(datasets.santafe_laser(), float).reshape(-1, 1)
    return filter_error(series[:10_000], series[1:10_001], 5000, 500, seed)


def vowel_data(part):
    """Kudo, Toyama and Shimbo's Japanese vowels, as aeon carries them."""
    name = f"aeon/datasets/data/JapaneseVowels/JapaneseVowels_{part}.ts"
    text = importlib.metadata.distribution("aeon").locate_file(name).read_text()
    rows = [line.split(":") for line in text.split("@data")[1].split()]
    return [np.loadtxt(row[:-1], delimiter=",").T for row in rows], [row[-1] for row in rows]


def vowels(seed, trials=0):
    classifier = ESNClassifier(size=500, random_state=seed, trials=trials).fit(*vowel_data("TRAIN"))
    sequences, labels = vowel_data("TEST")
    return int(np.sum(classifier.predict(sequences) != labels))


TASKS = {
    "narma": ("NARMA-10, 400 units: NMSE", narma),
    "laser": ("Laser, one step, 500 units: NMSE", laser),
    "vowels": ("Japanese vowels, 500 units, defaults: errors in 370", vowels),
    "tuned-vowels": ("The same with 64 trials", lambda seed: vowels(seed, 64)),
}


def main():
    options = parser(__doc__)
    options.add_argument("--tasks", nargs="*", choices=TASKS, default=list(TASKS))
    options.add_argument("--keys", type=int, default=5)
    arguments = options.parse_args()
    report = Report(arguments.out)
    report.say(machine())
    report.table("Task", "Median", "By key", "Seconds a key")
    for label, task in map(TASKS.get, arguments.tasks):
        runs = [once(lambda task=task, seed=seed: task(seed)) for seed in range(arguments.keys)]
        seconds, figures = np.transpose(runs)
        report.row(
            label, np.median(figures), ", ".join(f"{x:.2g}" for x in figures), seconds.mean()
        )


if __name__ == "__main__":
    main()
