"""DKVMN (Zhang et al. 2017), as section 3.1 of the Deep-IRT paper states it."""

from deepirt.data.vocabulary import Vocabulary
from deepirt.models.backbones import Memory, check_sizes
from deepirt.models.composed import Composed
from deepirt.models.heads import PlainHead


class DKVMN(Composed):
    def __init__(
        self,
        vocabulary: Vocabulary,
        *,
        N: int = 20,
        d: int = 50,
        d_k: int | None = None,
        d_v: int | None = None,
        features: int = 50,
        dropout: float = 0.0,
        **penalties: float,
    ) -> None:
        check_sizes(N=N, d=d, d_k=d_k, d_v=d_v, features=features)
        d_k, d_v = d_k or d, d_v or d
        memory, head = Memory(vocabulary.size, N, d_k, d_v), PlainHead(d_v, d_k, features)
        super().__init__(vocabulary, d_k, memory, head, dropout, **penalties)
