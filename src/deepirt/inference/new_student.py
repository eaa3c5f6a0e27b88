"""What a new student would do on each item. A large bank takes seconds, so it is asked once."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

from deepirt.data.log import Question
from deepirt.data.vocabulary import Vocabulary
from deepirt.inference.ensemble import Ensemble, Outputs


class _Known(NamedTuple):
    vocabulary: Vocabulary  # which is another once a new item or skill is observed
    outputs: Outputs


_known: WeakKeyDictionary[Ensemble, _Known] = WeakKeyDictionary()


def as_trained(ensemble: Ensemble, vocabulary: Vocabulary) -> Outputs:
    """Each [the vocabulary's items], without what was learned since training."""
    known = _known.get(ensemble)
    if known is None or known.vocabulary is not vocabulary:
        questions = ensemble.bags(_questions(vocabulary))._replace(terms=None)
        known = _Known(vocabulary, ensemble.ask(questions, ensemble.fresh()).at(0))
        _known[ensemble] = known
    return known.outputs


def now(ensemble: Ensemble) -> Outputs:
    """As `as_trained`, with what was learned."""
    vocabulary = ensemble.vocabulary
    outputs = as_trained(ensemble, vocabulary)
    learned = ensemble.learned
    if not learned:
        return outputs
    return outputs.shifted(learned.shifts_at(learned.terms(_questions(vocabulary))))


def _questions(vocabulary: Vocabulary) -> list[Question]:
    return [Question(item, ()) for item in vocabulary.items]
