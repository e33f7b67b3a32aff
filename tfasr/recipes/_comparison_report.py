"""The part of a report that compares a model with the one that it began from."""

from collections.abc import Iterator, Mapping
from typing import Any

from tfasr.recipes import _html as html
from tfasr.recipes._comparison import verdict

_HEADER = ("Set", "Rate", "Before, %", "After, %", "Change", "95% interval of the change")


def comparison_parts(results: Mapping[str, Any], *, unspaced: bool) -> Iterator[str]:
    """The section's HTML, from `results.json`."""
    yield html.tag("h2", "Before and after")
    yield html.tag("p", verdict(results, unspaced=unspaced))
    if results["kept_initial_model"]:
        return
    sets = {results["scored_set"]: results}
    if len(results["test_sets"]) > 1:
        sets |= results["test_sets"]
    if "dev_wer" in results and results["scored_set"] != "dev":
        sets["dev"] = {
            k.removeprefix("dev_"): v for k, v in results.items() if k.startswith("dev_")
        }
    rates = ("cer",) if unspaced else ("wer", "cer")
    yield html.table(_HEADER, [_row(name, rate, sets[name]) for name in sets for rate in rates])
    yield html.tag(
        "p",
        "Before is the initial model with its own search. The interval comes from resampling the "
        "same utterances for both models.",
    )
    for kind in ("improved", "worsened"):
        if words := results[f"{kind}_words"]:
            yield html.tag("h3", f"Words that {kind}")
            header = ("Word", "Times said", "Errors before", "Errors after")
            yield html.table(header, [list(word.values()) for word in words])


def _row(name: str, rate: str, figures: Mapping[str, Any]) -> tuple[str, ...]:
    interval = figures[f"{rate}_change_interval"]
    return (
        name,
        rate.upper(),
        f"{figures[f'{rate}_before']:.2f}",
        f"{figures[rate]:.2f}",
        f"{figures[f'{rate}_change']:+.2f}",
        "{:+.2f} to {:+.2f}".format(*interval) if interval else "",
    )
