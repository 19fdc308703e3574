"""Write the small invented data sets in this folder. No person or film in them is real."""

from itertools import product
from pathlib import Path

import numpy as np
import polars as pl

FOLDER = Path(__file__).parent
NAMES = [
    *("ann", "ben", "cleo", "dev", "eva", "finn", "gus", "hana", "ivo", "jo"),
    *("kai", "lena", "mo", "nia", "omar", "pia", "raj", "sam", "tess", "uma"),
]
WORDS = {
    "Sci-Fi": ("Red Silent Last", "Orbit Signal Colony Comet"),
    "Crime": ("Cold Crooked Midnight", "Alibi Witness Heist Verdict"),
    "Romance": ("Summer Paris Second", "Letters Waltz Promise Kiss"),
    "Comedy": ("Uncle's Clumsy Big", "Holiday Wedding Picnic Mix-Up"),
    "Horror": ("Hollow Pale Buried", "Cellar Whisper Lantern Crypt"),
}


def films(rng):
    rows = [
        (f"{first} {second} ({rng.integers(1975, 2026)})", genre)
        for genre, words in WORDS.items()
        for first, second in product(*map(str.split, words))
    ]
    return pl.DataFrame(rows, ["title", "genres"], orient="row").with_row_index("item", 1)


def ratings(rng, people):
    """People watch the genres they like, and rate good films of those genres highest."""
    taste = np.repeat(rng.normal(size=(len(people), len(WORDS))), 12, axis=1)
    quality = rng.normal(size=60)
    chance = 1 / (1 + np.exp(1.3 - 1.4 * taste - 0.5 * quality))
    user, item = np.nonzero(rng.random(taste.shape) < chance)
    stars = 3 + 0.7 * taste[user, item] + 0.4 * quality[item] + rng.normal(0, 0.5, len(user))
    days = np.datetime64("2025-01-01") + rng.integers(0, 365, len(user))
    stars = stars.round().clip(1, 5).astype(int)
    return pl.DataFrame({"user": people[user], "item": item + 1, "rating": stars, "time": days})


def plays(rng, people):
    words = product(
        ["Neon", "Velvet", "Iron", "Paper"], ["Owls", "Tide", "Choir", "Foxes", "Radio"]
    )
    artists = np.array([" ".join(pair) for pair in words])
    taste = np.repeat(rng.normal(size=(len(people), 4)), 5, axis=1)
    counts = rng.poisson(np.exp(1.8 * taste - 1 + rng.normal(size=taste.shape)))
    user, artist = np.nonzero(counts)
    return pl.DataFrame(
        {"user": people[user], "artist": artists[artist], "plays": counts[user, artist]}
    )


def survey(rng, people):
    age, mood = rng.uniform(18, 75, len(people)), rng.normal(size=len(people))
    columns = {"age": age, "income": (20_000 + 600 * age + rng.normal(0, 6000, len(age))).round(-2)}
    for question in ("service", "price", "quality", "recommend"):
        columns[question] = np.clip(3.2 + mood + rng.normal(0, 0.5, len(age)), 1, 5)
    table = pl.DataFrame(
        {
            name: np.where(rng.random(len(age)) < 0.12, np.nan, values.round())
            for name, values in columns.items()
        }
    )
    return table.fill_nan(None).cast(pl.Int64).insert_column(0, pl.Series("person", people))


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    people = np.array([f"{name}{number or ''}" for number in range(8) for name in NAMES])
    films(rng).write_csv(FOLDER / "films.csv")
    ratings(rng, people).write_csv(FOLDER / "ratings.csv")
    plays(rng, people).write_csv(FOLDER / "plays.csv")
    survey(rng, people[:80]).write_csv(FOLDER / "survey.csv")
