"""What a notebook shows, from a real kernel."""

import sys

import pytest
from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import KernelManager

SETUP = """
import numpy as np, penchant
from penchant import plots
rng = np.random.default_rng(0)
items = [f"<i>{item}" for item in rng.integers(0, 50, 600)]
data = {"<b>user</b>": rng.integers(0, 40, 600), "item": items}
ratings = penchant.read(data | {"rating": rng.integers(1, 6, 600)}, user="<b>user</b>")
train, test = penchant.split(ratings)
model = penchant.fit(train, penchant.SGD(), progress=False)
result = penchant.evaluate(model, test)
"""


@pytest.fixture(scope="module")
def cell(tmp_path_factory):
    """Runs code in one kernel on loopback, and gives the content of each of its outputs."""
    folder = tmp_path_factory.mktemp("kernel")
    command = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]

    class Manager(KernelManager):
        kernel_spec = KernelSpec(argv=command, env={"IPYTHONDIR": str(folder), "MPLBACKEND": ""})

    manager = Manager(ip="127.0.0.1", connection_file=str(folder / "kernel.json"))
    manager.start_kernel()
    client = manager.client()

    def run(code):
        messages = []
        reply = client.execute_interactive(code, output_hook=messages.append, timeout=300)
        assert reply["content"]["status"] == "ok", reply["content"]
        return [
            it["content"] for it in messages if it["msg_type"] not in ("status", "execute_input")
        ]

    try:
        client.start_channels()
        client.wait_for_ready(60)
        assert run(SETUP) == []
        yield run
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def test_the_first_plot_shows_and_each_shows_once(cell):
    for code in ["plots.figure(result)", "plots.comparison(result)", "plots.figure(result)"]:
        assert sum("image/png" in output.get("data", ()) for output in cell(code)) == 1


@pytest.mark.parametrize("name", ["result", "result.notes", "model", "ratings", "ratings.report"])
def test_objects_show_as_tables_with_text_escaped(cell, name):
    (output,) = cell(name)
    html = output["data"]["text/html"]
    assert "<table>" in html
    assert "<b>" not in html
    assert "<i>" not in html
    assert ("&lt;b&gt;user" in html) == name.startswith("ratings")


def test_a_progress_bar_shows_and_goes_with_no_warning(cell):
    outputs = cell("penchant.fit(train, penchant.SGD(), progress=True);")
    assert not [output["text"] for output in outputs if "text" in output]
    assert any("%" in output["data"]["text/plain"] for output in outputs)
    assert outputs[-1]["data"] == {"text/plain": ""}
