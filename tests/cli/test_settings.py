"""Settings come from the documented places, and the documented defaults are the real ones."""

import re
from dataclasses import asdict, fields
from pathlib import Path

import pytest

from fanfold.contract.errors import Refused
from fanfold.contract.limits import Limits, size
from fanfold.contract.settings import Price, Settings
from fanfold.host import config

PAGE = (Path(__file__).parents[2] / "docs/settings.md").read_text("utf-8")


def table(heading):
    section = PAGE.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    return dict(re.findall(r"(?m)^\| `(\w+)` \| `?(.+?)`? \|", section))


def as_written(name, value):
    if name.endswith("_bytes"):
        return size(value)
    return f"{value:,}" if type(value) is int else str(value).lower() if value not in (None, (), {}) else "none"


def test_the_page_lists_every_limit_with_its_default():
    real = {name: as_written(name, value) for name, value in asdict(Limits()).items()}
    assert table("Limits") == real | {"commands_at_once": "max(8, cores)"}


def test_the_page_lists_every_setting_with_its_default():
    names = {field.name for field in fields(Settings)} - {"limits"}
    real = {name: as_written(name, getattr(Settings(), name)) for name in names}
    assert table("Settings") == real | {"providers": "built in", "models": "built in"}


def test_a_later_source_overrides_an_earlier(project, monkeypatch):
    config.config_folder().mkdir(parents=True)
    (config.config_folder() / "config.toml").write_text(re.search(r"(?s)```toml\n(.+?)```", PAGE)[1])
    project.write({".fanfold/config.toml": "\ufeffmax_cost_usd = 7\r\nmax_asks = 1\r\nconcurrency = 1\r\n"})
    monkeypatch.setenv("FANFOLD_MAX_ASKS", "2")
    monkeypatch.setenv("FANFOLD_CONCURRENCY", "2")
    loaded = config.load(project.dir, {"concurrency": 3})
    assert (loaded.limits.glob_paths, loaded.max_cost_usd, loaded.max_asks, loaded.concurrency) == (20_000, 7, 2, 3)
    assert loaded.prices == {"my-model": Price(input=3, output=15)}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("concurency = 2", "Did you mean `concurrency`?"),
        ("glob_paths = 2", "Put it under [limits]."),
        ("max_asks = 1.5", "must be a whole number"),
        ('writable = ["elsewhere"]', "cannot be set by a workspace"),
        ("model = ", "line 1"),
    ],
)
def test_a_bad_config_file_is_named_with_its_fault(project, text, cause):
    project.write({".fanfold/config.toml": text + "\n"})
    with pytest.raises(Refused) as refused:
        config.load(project.dir)
    assert ".fanfold/config.toml" in refused.value.message and cause in refused.value.message
