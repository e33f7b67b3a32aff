"""Where the checkout and the stored examples lie."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
STORED = ROOT / "tests/stored"
STORED_1 = STORED / "1"
