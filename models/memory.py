"""Results that take further runs. They are computed on first use, and saved with the fit."""

from collections.abc import Callable
from typing import Any

import pandas as pd


class Remembering:
    # In forms that JSON can hold, so that a saved fit shows the same numbers wherever it is opened.
    known: dict[str, Any]

    def remember(self, name: str, compute: Callable[[], Any]) -> Any:
        if name not in self.known:
            self.known[name] = compute()
        return self.known[name]

    def remember_table(self, name: str, compute: Callable[[], pd.DataFrame]) -> pd.DataFrame:
        saved = self.remember(name, lambda: compute().to_dict("tight"))
        index = [tuple(row) if isinstance(row, list) else row for row in saved["index"]]
        return pd.DataFrame.from_dict(saved | {"index": index}, "tight")
