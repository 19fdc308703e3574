"""Names and types choose the columns. Position decides only among three, and else it is asked."""

import pytest

from penchant.errors import InputError
from penchant.io.reading import read

CELLS = {
    "user": lambda row: f"u{row % 4}",
    "item": lambda row: 100 + row % 5,
    "serial": lambda row: 4000 + row,
    "sparse serial": lambda row: "" if row % 3 else 4000 + row,
    "stars": lambda row: 1 + row * 2 % 5,
    "price": lambda row: 2.5 + row % 5,
    "date": lambda row: f"2025-03-{1 + row:02}",
    "stamp": lambda row: 1_700_000_000 + row,
    "event": lambda row: ["View", " view", "purchase"][row % 3],
    "vote": lambda row: ["up", "down"][row % 2],
    "word": lambda row: ["red", "green"][row % 2],
    "title": lambda row: f"Mug {row % 5}",
    "person": lambda row: f"Kim {row % 4}",
}


def table(names, cells):
    """Twenty rows of distinct pairs, with the header given."""
    rows = [[str(CELLS[cell](row)) for cell in cells.split(",")] for row in range(20)]
    return "\n".join([names] * bool(names) + list(map(",".join, rows)))


def used(ratings):
    columns = next(note.columns for note in ratings.report.notes if hasattr(note, "columns"))
    return {role: label.removeprefix("column ").strip("'") for role, label in columns}


@pytest.mark.parametrize(
    ("names", "cells", "expected"),
    [
        (
            "timestamp,visitorid,event,itemid,transactionid",
            "stamp,user,event,item,sparse serial",
            {"time": "timestamp", "event type": "event"},
        ),
        (
            "order_id,customer_id,product_id,price,order_date",
            "serial,user,item,price,date",
            {"time": "order_date"},
        ),
        ("user,item,orderID", "user,item,serial", {}),
        ("user,item,transactionid", "user,item,stamp", {}),
        ("user,item,Unit Price", "user,item,price", {}),
        ("user,item,total", "user,item,price", {}),
        ("user,item,invoice", "user,item,serial", {}),
        ("user,item,month", "user,item,stars", {}),
        ("user,item,__index_level_0__", "user,item,serial", {}),
        ("user,item,birth_date", "user,item,date", {}),
        ("user,item,shipped_at", "user,item,stamp", {"time": "shipped_at"}),
        ("user,item,position", "user,item,serial", {"time": "position"}),
        ("user,item,step,date", "user,item,serial,date", {"time": "date"}),
        ("user,item,type", "user,item,event", {"event type": "type"}),
        ("user,item,type,colour", "user,item,word,word", {}),
        ("user,event,rating", "user,item,stars", {"value": "rating"}),
        ("who,what,howmuch,then", "user,item,stars,stamp", {"value": "howmuch", "time": "then"}),
        ("basket_id,product_id,price,tax", "user,item,price,price", {}),
        ("user,item,weight", "user,item,stars", {"value": "weight"}),
        ("user,item,stars,weight", "user,item,stars,price", {"value": "stars", "weight": "weight"}),
        ("user,item,Description", "user,item,title", {"title": "Description"}),
        ("user,item,name", "user,item,person", {}),
        (
            "Email,Lineitem sku,Name,Lineitem name,Lineitem quantity,Total,Created at",
            "user,item,person,title,stars,price,date",
            {"value": "Lineitem quantity", "time": "Created at", "title": "Lineitem name"},
        ),
    ],
)
def test_columns_get_the_roles_that_their_names_tell(names, cells, expected, saved):
    ratings, roles = (
        read(saved(table(names, cells))),
        dict(zip(cells.split(","), names.split(","), strict=True)),
    )
    assert used(ratings) == {"user": roles["user"], "item": roles["item"]} | expected
    assert len(ratings.events) == 20
    assert ratings.events.valued == ("value" in expected)


@pytest.mark.parametrize(
    ("names", "cells", "remedy"),
    [
        ("", "user,item,serial,serial,stars,date", "--user"),
        ("", "user,item,stars,stars", "--user"),
        (
            "order_id,product_id,add_to_cart_order,reordered",
            "user,item,serial,stars",
            "--no-rating",
        ),
        ("user,item,aisle,colour", "user,item,stars,word", "--no-rating"),
        ("user,item,verdict", "user,item,vote", "--event"),
        ("", "user,item,vote", "--event"),
        ("user,item,verdict,price,date", "user,item,vote,price,date", "--event"),
        ("user,item,vote", "user,item,vote", "'up' is not a finite number"),
        ("Const,Your Rating,Title", "item,stars,title", "identifies a user"),
        ("user,widget_id,title,rating,extra", "user,item,title,stars,word", "identifies an item"),
        ("user,item,device,liked_it,price", "user,item,word,word,price", "--event"),
        ("Title,Year,Rating,Director", "title,serial,stars,person", "identifies a user"),
        ("user,item,quantity,weight,price", "user,item,stars,price,price", "--no-weight"),
    ],
)
def test_anything_else_is_asked(names, cells, remedy, saved):
    with pytest.raises(InputError, match=remedy):
        read(saved(table(names, cells)))


def test_naming_one_column_leaves_the_defaults_of_the_others(saved):
    ratings = read(saved(table("", "user,item,serial,serial,stars,date")), rating=5)
    assert used(ratings) == {"user": "1", "item": "2", "value": "5", "time": "6"}


@pytest.mark.parametrize(
    ("head", "labels", "users"),
    [
        ("ID,Name", ["7,Ann", "8,Ben", "9,Cy"], [7, 8, 9]),
        ("Name,Town", ["Ann,Rome", "Ben,Rome", "Cy,Oslo"], ["Ann", "Ben", "Cy"]),
        ("Name,Age,Total", ["a,31,9", "b,45,6", "c,19,9"], ["a", "b", "c"]),
        (",Viewer", ["0,a", "1,b", "2,c"], ["a", "b", "c"]),
        (
            "Timestamp,Email Address",
            [
                "1/13/2025 10:00:00,a@x.org",
                "1/14/2025 10:00:00,b@x.org",
                "1/15/2025 9:00:00,c@x.org",
            ],
            ["a@x.org", "b@x.org", "c@x.org"],
        ),
    ],
)
@pytest.mark.parametrize("item", ["{}", "Rating [{}]"])
def test_a_wide_table_may_have_several_columns_of_labels(head, labels, users, item, saved):
    items = [item.format(name) for name in ("Alien", "Heat", "Up")]
    rows = map(",".join, zip(labels, ["4,5,", "2,,4", "3,1,5"], strict=True))
    ratings = read(saved("\n".join([",".join([head, *items]), *rows])))
    assert (ratings.users.ids.tolist(), ratings.items.ids.tolist()) == (users, items)
    assert ratings.pairs.data.tolist() == [4, 5, 2, 4, 3, 1, 5]


def test_a_wide_table_of_two_items_is_not_taken_for_a_long_one(saved):
    with pytest.raises(InputError, match="--layout"):
        read(saved("Viewer,Alien,Heat\nann,4,5\nbob,3,1\ncy,4,2\ndi,5,5\n"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("0 5 2 8\n1 2 50 18\n2 5 6 7 8 9 10\n", "list of items for each user"),
        ("0 5 2 8 7 9 3\n1 2 50\n2 5 6 7\n", "list of items for each user"),
        ("1 0:1 11:1\n2 0:1 12:1\n4 1:1 13:1\n", "index:value pairs"),
        ("1:\n704,2,2005-01-10\n703,3,2005-01-11\n2:\n704,1,2005-01-12\n", "line 1.*block of rows"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)), "binary file"),
        (b"\x80\x04\x95\x10\x01]\x94(K\x01K\x02e.", "binary file"),
        (b"\0" * 500, "binary file"),
    ],
)
def test_what_is_no_table_is_refused_for_its_shape(content, message, saved):
    with pytest.raises(InputError, match=message) as error:
        read(saved(content))
    assert "quote" not in str(error.value)
    assert "encoding" not in str(error.value)
