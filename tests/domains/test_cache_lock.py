"""Processes with a cold cache compile an entry point once, and never wait for a lock indefinitely."""

import logging
import threading

import filelock
import pytest
from numba.core.errors import TypingError

from domains import lanes


def increment(value):
    return value + 1


@pytest.fixture
def cached_path(tmp_path, monkeypatch, caplog):
    """Return the cache file of `increment`, in an otherwise empty cache."""
    monkeypatch.setenv("CCEA_CACHE_DIR", str(tmp_path))
    lanes.compiled(increment)(1)
    caplog.set_level(logging.DEBUG, "ccea")
    return next(path for path in tmp_path.iterdir() if not path.suffix)


def test_a_waiting_process_loads_what_the_lock_holder_stores(cached_path, caplog):
    payload, lock = cached_path.read_bytes(), filelock.FileLock(cached_path.with_suffix(".lock"), thread_local=False)
    cached_path.unlink()
    lock.acquire()
    threading.Timer(0.5, lambda: (cached_path.write_bytes(payload), lock.release())).start()
    assert lanes.compiled(increment)(1) == 2
    assert "compiling" not in caplog.text


def test_a_process_compiles_after_the_lock_timeout(cached_path, caplog, monkeypatch):
    monkeypatch.setattr("domains.lanes._cache.LOCK_TIMEOUT_SECONDS", 0.1)
    cached_path.unlink()
    with filelock.FileLock(cached_path.with_suffix(".lock")):
        assert lanes.compiled(increment)(1) == 2
    assert "compiling increment" in caplog.text


def test_a_compile_error_releases_the_lock(tmp_path, monkeypatch):
    monkeypatch.setenv("CCEA_CACHE_DIR", str(tmp_path))
    entry = lanes.compiled(increment)
    with pytest.raises(TypingError):
        entry(None)
    (lock_path,) = tmp_path.iterdir()
    with filelock.FileLock(lock_path, timeout=0) as lock:
        assert lock.is_locked
