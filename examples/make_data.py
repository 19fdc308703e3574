"""Write the small invented data sets in this folder. No person, film or shop in them is real."""

from datetime import timedelta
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

GOODS = {
    "Coffee": ("Espresso Filter Decaf", "Beans Grounds Pods Sampler"),
    "Tea": ("Green Assam Mint", "Leaves Bags Tin Sampler"),
    "Baking": ("Steel Copper Enamel", "Whisk Tray Bowl Mould"),
    "Table": ("Blue White Speckled", "Mug Plate Jug Teapot"),
    "Garden": ("Herb Tomato Tulip", "Seeds Pot Feed Marker"),
    "Bath": ("Lavender Lemon Cedar", "Soap Oil Salt Candle"),
}
BRANDS = ["Alder", "Brook", "Cairn", "Dell", "Elm"]
OPENING, DAYS = np.datetime64("2025-01-01"), 181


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


def products(rng):
    rows = [
        (f"{first} {second}", category)
        for category, words in GOODS.items()
        for first, second in product(*map(str.split, words))
    ]
    table = pl.DataFrame(rows, ["name", "category"], orient="row")
    days = np.where(rng.random(len(rows)) < 0.7, 0, rng.integers(1, DAYS + 20, len(rows)))
    return table.select(
        pl.Series("sku", [f"P{100 + at}" for at in range(len(rows))]),
        "name",
        "category",
        brand=pl.Series(rng.choice(BRANDS, len(rows))),
        price=pl.Series(rng.integers(3, 30, len(rows)) + 0.5),
        added=pl.Series(OPENING + np.minimum(days, DAYS - 1)),
    )


def orders(rng, goods):
    """Baskets keep to a product line, drinks are bought again, and gardening starts in spring."""
    category, line = np.arange(len(goods)) // 12, np.arange(len(goods)) // 4
    added, appeal = (
        (goods["added"].to_numpy() - OPENING).astype(int),
        rng.normal(0, 0.6, len(goods)),
    )
    taste, bought = rng.normal(size=(500, len(GOODS))), np.zeros((500, len(goods)), bool)
    rows = []
    for order, minute in enumerate(np.sort(rng.integers(0, DAYS * 1440, 1800)), 1000):
        who, day = rng.integers(500), minute // 1440
        logit = 1.3 * taste[who, category] + appeal + (category == 4) * (4 * day / DAYS - 2)
        logit += bought[who] * np.where(category < 2, 3, -2) + 1.5 * np.exp(-abs(day - added) / 15)
        logit[added >= day + (added == 0)] = -np.inf
        customer = None if rng.random() < 0.05 else f"C{who:03}"
        for _ in range(1 + rng.poisson(1.2)):
            item = np.argmax(logit + rng.gumbel(size=len(goods)))
            sku, price = goods[int(item), "sku"], goods[int(item), "price"]
            bought[who, item], quantity = True, int(rng.geometric(0.7))
            when = (OPENING + np.timedelta64(minute, "m")).item()
            rows.append((order, when, customer, sku, quantity, price))
            if rng.random() < 0.01:
                rows.append((order, when + timedelta(hours=1), customer, sku, -quantity, price))
            logit[line == line[item]] += 2.5
            logit[item] = -np.inf
    names = ["order_id", "order_date", "customer_id", "sku", "quantity", "unit_price"]
    return pl.DataFrame(rows, names, orient="row").sort("order_date", maintain_order=True)


def events(rng, log):
    """Shoppers view a few products of a line, put one in the cart, and mostly buy it."""
    rows = []
    for when, customer, sku in log.select("order_date", "customer_id", "sku").iter_rows():
        line = int(sku[1:]) // 4 * 4
        steps = [(f"P{line + at}", "view") for at in rng.permutation(4)[: rng.integers(3)]]
        if steps and steps[0][0] != sku and rng.random() < 0.1:
            steps.append((steps[0][0], "dislike"))
        steps += [(sku, kind) for kind in ("view", "cart", "purchase")[: rng.choice([1, 2, 3, 3])]]
        rows += [(when + timedelta(minutes=at), customer, *step) for at, step in enumerate(steps)]
    table = pl.DataFrame(rows, ["time", "customer_id", "sku", "event"], orient="row")
    return table.sort("time", maintain_order=True)


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    people = np.array([f"{name}{number or ''}" for number in range(8) for name in NAMES])
    films(rng).write_csv(FOLDER / "films.csv")
    ratings(rng, people).write_csv(FOLDER / "ratings.csv")
    plays(rng, people).write_csv(FOLDER / "plays.csv")
    survey(rng, people[:80]).write_csv(FOLDER / "survey.csv")
    goods = products(rng)
    goods.write_csv(FOLDER / "products.csv")
    goods.filter(rng.random(len(goods)) < 0.85).select("sku").write_csv(FOLDER / "in-stock.csv")
    log, is_last_day = orders(rng, goods), pl.col("order_date") >= (OPENING + DAYS - 1).item()
    for name, part in (
        ("orders", log.filter(~is_last_day)),
        ("orders-today", log.filter(is_last_day)),
        ("events", events(rng, log.filter(pl.col("customer_id") < "C100", pl.col("quantity") > 0))),
    ):
        part.write_csv(FOLDER / f"{name}.csv", datetime_format="%Y-%m-%d %H:%M")
