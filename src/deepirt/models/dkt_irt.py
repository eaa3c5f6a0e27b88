"""DKT's LSTM under the ability and difficulty networks, as section 3.2 of the paper suggests."""

from deepirt.data.batches import Batch
from deepirt.data.vocabulary import Vocabulary
from deepirt.models.contract import Model, Prediction, State
from deepirt.models.deep_irt import IrtHead
from deepirt.models.dkt import DKT, Lstm
from deepirt.models.layers import Dropout, TagEmbedding, check_sizes
from deepirt.models.penalties import Penalties


class DKTIRT(Model):
    """Takes the settings of `DKT`, and `features` and `ability_tanh` as in `DeepIRT`."""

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
        super().__init__(vocabulary)
        check_sizes(d=d, features=features)
        self.head = IrtHead(d, d, features, ability_tanh)
        self.backbone = Lstm(vocabulary.size, d)
        self.keys = TagEmbedding(vocabulary.size, d)
        self.dropout = Dropout(dropout)
        self.penalties = Penalties(**penalties)

    def forward(self, batch: Batch, state: State | None = None) -> Prediction:
        key = self.keys(batch.questions)  # k: [questions, d]
        hidden, state = self.backbone(batch, state)  # h takes the place of the read r
        hidden = self.dropout(hidden)  # [steps, d]
        prediction = self.head(hidden, key, batch.question)  # equations 6 and 12 to 14
        return prediction._replace(state=state)

    # These see only the backbone and the head, whichever head that is.
    loss = DKT.loss
    ask = DKT.ask
    replayable = DKT.replayable
