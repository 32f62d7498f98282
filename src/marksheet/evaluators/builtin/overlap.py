"""N-gram overlap, computed by the libraries that published figures use."""

from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, Literal

from marksheet.evaluators.builtin.definition import builtin
from marksheet.evaluators.builtin.parameters import SHARE, Actual, CaseSensitive, References

_EXTRA = "marksheet[text]"


def _rouge_scorers() -> Callable[[str, bool], Any]:
    from rouge_score.rouge_scorer import RougeScorer
    from rouge_score.tokenizers import DefaultTokenizer

    # Left to choose its tokenizer, the scorer logs that it did, and so configures the root logger.
    return cache(lambda variant, stem: RougeScorer([variant], tokenizer=DefaultTokenizer(stem)))


def _bleu_scorers() -> Callable[[str, bool], Any]:
    from sacrebleu.metrics import BLEU

    return cache(lambda tokenizer, lower: BLEU(lowercase=lower, tokenize=tokenizer, effective_order=True))


@builtin(SHARE, load={"scorer": _rouge_scorers}, requires={"rouge_score": _EXTRA})
def rouge(
    expected: References,
    actual: Actual,
    rouge_type: Annotated[Literal["rouge1", "rouge2", "rougeL", "rougeLsum"], "Which overlap to measure."] = "rougeL",
    use_stemmer: Annotated[bool, "Whether words are reduced to their Porter stems."] = False,
    *,
    scorer: Callable[[str, bool], Any],
) -> float:
    """The ROUGE F-measure against the closest reference, by `rouge-score`, which reads only ASCII letters and
    digits."""
    return float(scorer(rouge_type, use_stemmer).score_multi(expected, actual)[rouge_type].fmeasure)


@builtin(SHARE, load={"scorer": _bleu_scorers}, requires={"sacrebleu": _EXTRA})
def bleu(
    expected: References,
    actual: Actual,
    case_sensitive: CaseSensitive = True,
    tokenizer: Annotated[Literal["13a", "intl", "zh", "char", "none"], "SacreBLEU's tokenizer."] = "13a",
    *,
    scorer: Callable[[str, bool], Any],
) -> float:
    """Sentence BLEU by `sacrebleu`, from 0 to 1. The mean over rows is not corpus BLEU."""
    # The library's logarithms put a perfect match a little above 100.
    return min(float(scorer(tokenizer, not case_sensitive).sentence_score(actual, expected).score) / 100, 1.0)
