import pytest

from penchant.data.event_types import event_weights_for


@pytest.mark.parametrize(
    "names",
    [
        ("view_item", "add_to_cart", "begin_checkout", "purchase"),
        ("product viewed", "product added", "checkout started", "order completed"),
        ("dislike", "impression", "views", "transactions"),
    ],
)
def test_the_names_of_analytics_tools_have_their_usual_order(names):
    weights = event_weights_for(names)
    assert sorted(names, key=weights.get) == list(names)
    assert len(set(weights.values())) == len(names)
