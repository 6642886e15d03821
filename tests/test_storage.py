import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from mapo.atomic_write import open_atomically, require_writable, write_atomically
from mapo.disk_cache import cached, trim
from mapo.errors import InputError


@pytest.fixture
def entries(tmp_path, monkeypatch):
    monkeypatch.setenv("MAPO_CACHE_DIR", str(tmp_path))
    return tmp_path / "entries"


def test_an_interrupt_leaves_the_old_file_and_no_draft(write):
    path = write("old")
    with pytest.raises(KeyboardInterrupt), open_atomically(path) as stream:
        stream.write(b"half of the n")
        raise KeyboardInterrupt
    assert [(file.name, file.read_text()) for file in path.parent.iterdir()] == [("kernel.cu", "old")]


def test_a_link_and_its_targets_mode_are_kept(write, tmp_path):
    target = write("old")
    target.chmod(0o640)
    link = tmp_path / "link.cu"
    link.symlink_to(target)
    write_atomically(link, b"new")
    assert (link.is_symlink(), target.read_text(), target.stat().st_mode & 0o777) == (True, "new", 0o640)


def test_outputs_that_cannot_be_saved_are_refused_early(write, tmp_path):
    source = write("")
    for path, reason in [(tmp_path, "folder"), (tmp_path / "no" / "x", "does not exist"), (source, "input")]:
        with pytest.raises(InputError, match=reason):
            require_writable(path, [source])


def test_an_entry_is_built_once_for_its_key(entries):
    assert cached("kind", ["ab", "c"], lambda: b"first") == b"first"
    assert cached("kind", ["ab", "c"], lambda: b"second") == b"first"
    assert cached("kind", ["a", "bc"], lambda: b"third") == b"third"


@pytest.mark.parametrize("damage", [lambda stored: stored[:-1], lambda stored: b"", bytes.upper])
def test_a_damaged_entry_is_rebuilt(entries, damage):
    cached("kind", ["key"], lambda: b"content")
    (entry,) = entries.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert cached("kind", ["key"], lambda: b"rebuilt") == b"rebuilt"


def test_writers_at_once_all_get_whole_content(entries):
    content = os.urandom(2**20)
    with ThreadPoolExecutor(8) as threads:
        results = threads.map(lambda _: cached("kind", ["key"], lambda: content), range(32))
    assert set(results) == {content}


def test_a_cache_that_cannot_be_written_only_costs_time(write, monkeypatch):
    monkeypatch.setenv("MAPO_CACHE_DIR", str(write("a file, not a folder")))
    assert cached("kind", ["key"], lambda: b"content") == b"content"


def test_the_least_recently_used_go_first(write, tmp_path):
    for age, name in enumerate("abc"):
        os.utime(write(bytes(10), name), (1000 - age, 1000 - age))
    trim(tmp_path, 25)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "b"]
