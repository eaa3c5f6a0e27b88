"""DKT (Piech et al. 2015): an LSTM over one-hot answers, with an output for each tag."""

from deepirt.data.vocabulary import Vocabulary
from deepirt.models.backbones import Lstm, check_sizes
from deepirt.models.composed import Composed
from deepirt.models.heads import TagHead


class DKT(Composed):
    def __init__(
        self,
        vocabulary: Vocabulary,
        *,
        d: int = 100,
        dropout: float = 0.75,
        **penalties: float,
    ) -> None:
        check_sizes(d=d)
        super().__init__(
            vocabulary, d + 1, Lstm(vocabulary.size, d), TagHead(), dropout, **penalties
        )
