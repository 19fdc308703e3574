import joblib
import psutil
import pytest

from penchant import limits
from penchant.kernels import threads


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/", {"memory.max": "5"}, [5]),
        (
            "0::/a/b/c",
            {"a/b/c/memory.max": "max", "a/b/memory.max": "7", "a/memory.max": "6"},
            [7, 6],
        ),
        ("5:cpu:/a\n4:memory:/a\n0::/", {"memory/a/memory.limit_in_bytes": "8"}, [8]),
        ("4:memory:/docker/host-side-name", {"memory/memory.limit_in_bytes": "9"}, [9]),
        ("0::/", {}, []),
    ],
)
def test_the_limits_of_a_control_group_and_its_ancestors_count(tmp_path, groups, files, expected):
    texts = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (texts | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert list(limits._cgroup_limits(tmp_path)) == expected


def test_a_system_with_no_control_groups_is_limited_by_its_memory(tmp_path, monkeypatch):
    assert not list(limits._cgroup_limits(tmp_path))
    for found, expected in ([], psutil.virtual_memory().total), ([7, 6], 6):
        monkeypatch.setattr(limits, "_cgroup_limits", lambda root, found=found: found)
        assert limits.memory_size.__wrapped__() == expected


def test_the_default_number_of_threads_follows_the_cpu_quota(monkeypatch, request):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 37)
    threads._usable_cores.cache_clear()
    request.addfinalizer(threads._usable_cores.cache_clear)
    assert threads.count() == 37
