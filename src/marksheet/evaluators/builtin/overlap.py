"""N-gram overlap, computed by the libraries that published figures use."""

import re
from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, Literal
from unicodedata import normalize

from marksheet.evaluators.builtin.definition import builtin
from marksheet.evaluators.builtin.parameters import SHARE, Actual, CaseSensitive, Extract, References, answer_in
from marksheet.evaluators.builtin.screens import UNMATCHABLE_REFERENCES
from marksheet.evaluators.builtin.scripts import HAN, OTHER_UNSPACED, plain_forms

_EXTRA = "marksheet[text]"
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_LETTER = r"[\p{L}\p{Nd}]"
_WORD = rf"[{_LETTER}&&{_UNSPACED}]\p{{M}}*|(?:[{_LETTER}--{_UNSPACED}]\p{{M}}*)+"
_ANY_UNSPACED = f"[{HAN}{OTHER_UNSPACED}]"
_UNKNOWN_TO_ZH = f"([{OTHER_UNSPACED}])"


def _rouge_scorers() -> Callable[[str, bool], Any]:
    import regex
    from rouge_score.rouge_scorer import RougeScorer
    from rouge_score.tokenizers import DefaultTokenizer

    words = regex.compile(_WORD, regex.VERSION1).findall

    class AnyScript(DefaultTokenizer):  # type: ignore[misc]
        """The library drops every letter outside ASCII, and would give two equal Russian texts a score of 0."""

        def tokenize(self, text: str) -> list[str]:
            ascii_tokens: Callable[[str], list[str]] = super().tokenize
            if text.isascii():
                return ascii_tokens(text)
            found = words(plain_forms(text).lower())
            return [token for word in found for token in (ascii_tokens(word) if word.isascii() else [word])]

    return cache(lambda variant, stem: RougeScorer([variant], tokenizer=AnyScript(stem)))


def _bleu_scorers() -> Callable[[str, bool], Any]:
    from sacrebleu.metrics import BLEU

    return cache(lambda tokenizer, lower: BLEU(lowercase=lower, tokenize=tokenizer, effective_order=True))


@builtin(SHARE, load={"scorer": _rouge_scorers}, requires={"rouge_score": _EXTRA}, screen=UNMATCHABLE_REFERENCES)
def rouge(
    expected: References,
    actual: Actual,
    rouge_type: Annotated[Literal["rouge1", "rouge2", "rougeL", "rougeLsum"], "Which overlap to measure."] = "rougeL",
    use_stemmer: Annotated[bool, "Whether words are reduced to their Porter stems."] = False,
    extract: Extract = None,
    *,
    scorer: Callable[[str, bool], Any],
) -> float:
    """The ROUGE F-measure against the closest reference, by `rouge-score`. Unlike that library, it also counts
    words with letters outside ASCII. In scripts without spaces, such as Chinese, each character is a word."""
    answer = answer_in(actual, extract) or ""
    return float(scorer(rouge_type, use_stemmer).score_multi(expected, answer)[rouge_type].fmeasure)


@builtin(SHARE, load={"scorer": _bleu_scorers}, requires={"sacrebleu": _EXTRA}, screen=UNMATCHABLE_REFERENCES)
def bleu(
    expected: References,
    actual: Actual,
    case_sensitive: CaseSensitive = True,
    tokenizer: Annotated[Literal["auto", "13a", "intl", "zh", "char", "none"], "SacreBLEU's tokenizer."] = "auto",
    extract: Extract = None,
    *,
    scorer: Callable[[str, bool], Any],
) -> float:
    """Sentence BLEU by `sacrebleu`, from 0 to 1. The mean over rows is not corpus BLEU. The tokenizer `auto` is `13a`,
    unless a reference has a script without spaces. Then it is `zh`, and also splits kana, Thai and the like into
    characters."""
    texts, chosen = [answer_in(actual, extract) or "", *expected], str(tokenizer)
    if tokenizer == "auto":
        texts, chosen = [normalize("NFC", text) for text in texts], "13a"
        if any(re.search(_ANY_UNSPACED, reference) for reference in expected):
            texts, chosen = [re.sub(_UNKNOWN_TO_ZH, r" \1 ", text) for text in texts], "zh"
    # The library's logarithms put a perfect match a little above 100.
    return min(float(scorer(chosen, not case_sensitive).sentence_score(texts[0], texts[1:]).score) / 100, 1.0)
