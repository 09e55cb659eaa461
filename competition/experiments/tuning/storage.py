"""Where studies are kept. No message quotes the URL or the driver, which may hold a password."""

import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import optuna
import sqlalchemy
from optuna.exceptions import ExperimentalWarning, StorageInternalError
from sqlalchemy.exc import ArgumentError, OperationalError, SQLAlchemyError

from competition.errors import InputError

HEARTBEAT_SECONDS = 20
ATTEMPTS = 4


@contextmanager
def open_storage(url: str | None, out: Path) -> Iterator[optuna.storages.RDBStorage]:
    """Open `study.db` in `out`, or the database at `url`."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    local = sqlalchemy.URL.create("sqlite", database=str((out / "study.db").absolute()))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ExperimentalWarning)  # heartbeats
            yield _connect(_parsed(url) if url else local)
    except (SQLAlchemyError, StorageInternalError):
        if url:
            raise InputError(
                "--storage: the database cannot be used. Check that it runs, and the URL's host, "
                "port, user, password and name."
            ) from None
        raise InputError(
            f"{out / 'study.db'}: the study cannot be read or written. Check the disk, or move "
            "the file away."
        ) from None


def _parsed(url: str) -> sqlalchemy.URL:
    try:
        parsed = sqlalchemy.make_url(url)
    except (ArgumentError, ValueError):
        raise InputError(
            "--storage: write the URL like postgresql://USER:PASSWORD@HOST/DATABASE."
        ) from None
    if parsed.drivername in ("postgres", "postgresql"):
        return parsed.set(drivername="postgresql+psycopg")
    return parsed


def _connect(url: sqlalchemy.URL, attempts: int = ATTEMPTS) -> optuna.storages.RDBStorage:
    waits = {"connect_timeout": 10} if url.get_backend_name() == "postgresql" else {}
    try:
        return optuna.storages.RDBStorage(
            url.render_as_string(hide_password=False),
            engine_kwargs={"connect_args": waits, "pool_pre_ping": True},
            heartbeat_interval=HEARTBEAT_SECONDS,
        )
    except ImportError:
        raise InputError(
            '--storage needs a driver. For PostgreSQL: pip install ".[postgres]"'
        ) from None
    except (SQLAlchemyError, StorageInternalError, RuntimeError, AssertionError) as error:
        # Workers that start together race to create the tables, and the loser must look again.
        if attempts == 1 or (waits and isinstance(error, OperationalError)):
            raise StorageInternalError from None
        time.sleep(1)
        return _connect(url, attempts - 1)
