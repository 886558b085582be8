import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from rpmodels.cli.main import main

CASES = Path(__file__).parent / "cases"


@pytest.fixture
def case(tmp_path):
    """Copy a case, with some files written anew or removed."""

    def copy(name, **files):
        folder = shutil.copytree(CASES / name, tmp_path / name, dirs_exist_ok=True)
        for file, text in files.items():
            path = folder / f"{file}.csv"
            if text is None:
                path.unlink()
            else:
                path.write_text(text.replace(";", "\n") + "\n", encoding="utf-8")
        return folder

    return copy


@pytest.fixture
def run():
    return lambda *words: CliRunner().invoke(main, [str(word) for word in words], catch_exceptions=False)
