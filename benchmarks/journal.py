"""A run's results on disk, with the setup that they hold for."""

import hashlib
import json
import platform
import shutil
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

from fastml._config import configuration

ROOT = Path(__file__).parents[1]

_CPU_INFO = Path("/proc/cpuinfo")


@dataclass
class Entry:
    """How one job went."""

    status: Literal["done", "skipped", "failed"]
    reason: str = ""
    figures: list[list[str]] = field(default_factory=list)  # rows of the table of targets
    result: dict[str, Any] | None = None  # the fields of a workload's `Result`
    peers: dict[str, str] = field(default_factory=dict)  # the label of each one's fastest variant
    without: list[str] = field(default_factory=list)  # the rivals that were to be left out
    seconds: float = 0
    peak_memory: int = 0


@dataclass
class Journal:
    path: Path
    setup: dict[str, Any]
    entries: dict[str, Entry] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            saved = json.loads(path.read_text())
            entries = {name: Entry(**entry) for name, entry in saved["jobs"].items()}
            return cls(path, saved["setup"], entries)
        except (KeyError, TypeError, json.JSONDecodeError) as error:
            raise ValueError(f"{path} does not hold a run of this benchmark.") from error

    @classmethod
    def resume(
        cls, path: Path, setup: dict[str, Any], names: Sequence[str], without: Collection[str] = ()
    ) -> Self:
        """What `path` holds that a run of `names` can keep. Says what it keeps, or why not.

        A job that failed, or lacks a rival that is now wanted, has no result. If every one of them
        has a result, that run is over, and they are measured again.
        """
        journal = cls(path, setup)
        if path.exists():
            try:
                saved = cls.read(path)
            except ValueError:
                saved = cls(path, {})
            for name in saved.entries.keys() & names:
                entry = saved.entries[name]
                if entry.status == "failed" or not set(entry.without) <= set(without):
                    del saved.entries[name]
            known = [name for name in names if name in saved.entries]
            if changed := [key for key in setup if saved.setup.get(key) != setup[key]]:
                print(f"Starting anew: {path} differs in {', '.join(changed)}. {_back_up(path)}")
            elif len(known) == len(names):
                print(f"Measuring again: {path} has all of these jobs. {_back_up(path)}")
                journal.entries = {n: e for n, e in saved.entries.items() if n not in names}
            else:
                print(f"Going on from {path}, which has {len(known)} of these {len(names)} jobs.")
                journal.entries = saved.entries
        journal._write()
        return journal

    def add(self, name: str, entry: Entry) -> None:
        self.entries[name] = entry
        self._write()

    def _write(self) -> None:
        """By renaming, so that a kill leaves the old file or the new."""
        jobs = {name: asdict(entry) for name, entry in self.entries.items()}
        draft = self.path.with_name(f"{self.path.name}.part")
        draft.parent.mkdir(parents=True, exist_ok=True)
        draft.write_text(json.dumps({"setup": self.setup, "jobs": jobs}, indent=1) + "\n")
        draft.replace(self.path)


def current_setup(quick: bool) -> dict[str, Any]:
    """Everything that must be the same for two figures to belong to one run."""
    config = configuration()
    return {
        "cpu": _cpu_name(),
        "threads": int(config["threads"]),
        "instruction set": config["instruction set active"],
        "versions": {n: config[n] for n in ("python", "numpy", "scipy", "numba", "scikit-learn")},
        "code": _code_digest(),
        "quick": quick,
    }


def _back_up(path: Path) -> str:
    return f"It is kept as {shutil.copy(path, path.with_suffix('.previous.json'))}."


def _cpu_name() -> str:
    """With its family and model, since virtual machines give many CPUs one name."""
    lines = _CPU_INFO.read_text().splitlines() if _CPU_INFO.exists() else []
    info = {key.strip(): text.strip() for key, _, text in (line.partition(":") for line in lines)}
    name = info.get("model name") or platform.processor() or platform.machine()
    keys = [key for key in ("cpu family", "model", "CPU part") if key in info]
    details = ", ".join(f"{key.removeprefix('cpu ')} {info[key]}" for key in keys)
    return f"{name} ({details})" if details else name


def _code_digest() -> str:
    digest = hashlib.sha256()
    for pattern in ("fastml/**/*.py", "fastml/**/*.so", "benchmarks/**/*.py"):
        for path in sorted(ROOT.glob(pattern)):
            if path.parent != ROOT / "benchmarks" / "publish":  # it measures nothing
                digest.update(path.read_bytes())
    return digest.hexdigest()[:16]
