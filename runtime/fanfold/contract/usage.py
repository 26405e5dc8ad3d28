"""What model requests used."""

from __future__ import annotations

from msgspec import Struct


class Spend(Struct, frozen=True, omit_defaults=True):
    """`cost` is in dollars, over the requests whose price is known; `unpriced` says that some request's was not.

    `guessed` says that some request was counted at the dearest known rate. One that is `provisional` is an estimate,
    which the next that is not takes back.
    """

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    searches: int = 0
    cost: float = 0
    unpriced: bool = False
    guessed: bool = False
    provisional: bool = False

    def __add__(self, other: Spend) -> Spend:
        return Spend(
            self.input + other.input,
            self.output + other.output,
            self.cache_read + other.cache_read,
            self.cache_write + other.cache_write,
            self.searches + other.searches,
            self.cost + other.cost,
            self.unpriced or other.unpriced,
            self.guessed or other.guessed,
        )

    @property
    def tokens(self) -> int:
        return self.input + self.output + self.cache_read + self.cache_write

    @property
    def dollars(self) -> float | None:
        return None if self.unpriced else round(self.cost, 8)


NOTHING = Spend()
FORECAST = "Forecast: "
"""Opens such a notice, so that a view that has a later forecast can leave it out."""


def money(dollars: float | None) -> str:
    if dollars is None:
        return "an unknown cost"
    return (
        f"${dollars:,.2f}" if dollars >= 0.1 or dollars == 0 else f"${dollars:.2g}" if dollars >= 1e-4 else "<$0.0001"
    )
