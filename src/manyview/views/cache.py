"""The features that frozen models have given, kept by content so that no forward pass is repeated."""

import hashlib
import os
import sqlite3
import time
import zlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress

from manyview.core.errors import InputError
from manyview.core.files import cache_folder

DEFAULT_GIGABYTES = 2.0  # about 170,000 images' features
PATIENCE = 30  # seconds, while another process writes
SCHEMA = """
    PRAGMA auto_vacuum = FULL;
    PRAGMA synchronous = OFF;
    CREATE TABLE IF NOT EXISTS features (key BLOB PRIMARY KEY, value BLOB, checksum INTEGER, used INTEGER);
    CREATE INDEX IF NOT EXISTS by_use ON features (used);
"""


def key_of(model: str, content: bytes) -> bytes:
    """Return the key for what a model, named with all that decides its output, makes of this content."""
    return hashlib.sha256(model.encode() + b"\0" + content).digest()[:16]


def look_up(keys: Sequence[bytes]) -> dict[bytes, bytes]:
    """Return the values that are kept under any of these keys, and are undamaged."""

    def read(database: sqlite3.Connection) -> dict[bytes, bytes]:
        among = f"key IN ({','.join('?' * len(keys))})"
        rows = database.execute(f"SELECT key, value, checksum FROM features WHERE {among}", keys).fetchall()
        today = _today()  # which changes seldom, so that most look-ups write nothing
        database.execute(f"UPDATE features SET used = ? WHERE used < ? AND {among}", (today, today, *keys))
        return {key: value for key, value, checksum in rows if zlib.crc32(value) == checksum}

    return _with_database(read) or {}


def keep(values: Mapping[bytes, bytes]) -> None:
    """Store values by key. Past the size limit, those that have gone unused the longest are dropped."""
    limit = _most_bytes()

    def write(database: sqlite3.Connection) -> None:
        rows = [(key, value, zlib.crc32(value), _today()) for key, value in values.items()]
        database.executemany("INSERT OR REPLACE INTO features VALUES (?, ?, ?, ?)", rows)
        size = database.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").fetchone()[0]
        if size > limit:
            surplus = database.execute("SELECT count(*) FROM features").fetchone()[0] * (1 - 0.9 * limit / size)
            oldest = "SELECT key FROM features ORDER BY used, rowid LIMIT ?"
            database.execute(f"DELETE FROM features WHERE key IN ({oldest})", (int(surplus) + 1,))

    _with_database(write)


def _today() -> int:
    return int(time.time() // 86400)


def _most_bytes() -> float:
    try:
        return 1e9 * float(os.environ.get("MANYVIEW_CACHE_GB", DEFAULT_GIGABYTES))
    except ValueError as error:
        raise InputError(f"MANYVIEW_CACHE_GB must be a number of gigabytes: {error}.") from error


def _with_database[Result](job: Callable[[sqlite3.Connection], Result]) -> Result | None:
    """Return the job's result, or None if the cache cannot serve. That only costs time, so it stops no command."""
    with suppress(OSError, InputError):
        path = cache_folder("features") / "features.sqlite"
        try:
            with closing(sqlite3.connect(path, timeout=PATIENCE)) as database, database:
                database.executescript(SCHEMA)
                return job(database)
        except sqlite3.OperationalError:  # the disk is full, or another process is busy with it
            pass
        except sqlite3.DatabaseError:  # it is damaged, and will be made anew
            path.unlink()
    return None
