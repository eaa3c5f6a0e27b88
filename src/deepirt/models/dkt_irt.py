"""DKT's LSTM under the ability and difficulty networks, as section 3.2 of the paper suggests."""

from deepirt.data.vocabulary import Vocabulary
from deepirt.models.backbones import Lstm, check_sizes
from deepirt.models.composed import Composed
from deepirt.models.heads import IrtHead


class DKTIRT(Composed):
    def __init__(
        self,
        vocabulary: Vocabulary,
        *,
        d: int = 100,
        features: int = 50,
        ability_tanh: bool = True,
        dropout: float = 0.75,
        **penalties: float,
    ) -> None:
        check_sizes(d=d, features=features)
        head = IrtHead(d, d, features, ability_tanh)
        super().__init__(vocabulary, d, Lstm(vocabulary.size, d), head, dropout, **penalties)
