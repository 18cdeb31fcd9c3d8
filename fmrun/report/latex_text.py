"""Any text as LaTeX that pdflatex sets with no package, and an estimate of its width."""

import math
import re
import unicodedata

SYMBOLS = (
    {character: f"\\{character}" for character in "&%$#_{}"}
    # After a row's \\, a bracket or a star would be read as its argument. A backtick would join a ! or a ?.
    | {character: f"{{{character}}}" for character in "[]*`"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$", "†": r"$\dagger$"}
    | {"ß": r"\ss{}", "æ": r"\ae{}", "Æ": r"\AE{}", "œ": r"\oe{}", "ø": r"\o{}", "Ø": r"\O{}", "ł": r"\l{}"}
    | {"°": r"$^\circ$", "²": "$^2$", "³": "$^3$", "≤": r"$\le$", "≥": r"$\ge$", "…": r"\dots{}"}
    | {"\N{MULTIPLICATION SIGN}": r"$\times$", "\N{MICRO SIGN}": r"$\mu$", "\N{EN DASH}": r"\textendash{}"}
)
# TeX has no command for the Greek letters that look like Latin ones.
GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa mu nu xi pi rho sigma tau upsilon phi chi psi omega"
CAPITAL_GREEK = "Gamma Delta Theta Xi Pi Sigma Upsilon Phi Psi Omega"
SYMBOLS |= {unicodedata.lookup(f"GREEK SMALL LETTER {name}"): f"$\\{name}$" for name in GREEK.split()}
SYMBOLS |= {unicodedata.lookup(f"GREEK CAPITAL LETTER {name}"): f"$\\{name}$" for name in CAPITAL_GREEK.split()}
SYMBOLS |= {"λ": r"$\lambda$", "Λ": r"$\Lambda$"}  # Unicode spells it "lamda"
ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc", strict=True)
)

# Points in Computer Modern at \footnotesize, rounded up.
WIDTHS = dict.fromkeys(" ", 2.9) | dict.fromkeys("il.,:;'![]|", 2.4) | dict.fromkeys("fjrst-()", 3.4)
WIDTHS |= dict.fromkeys("0123456789acegoz\\/_", 4.3) | dict.fromkeys("bdhknpquvxy", 4.8) | dict.fromkeys("MW…", 8.8)
OTHER_WIDTH = 7.1
BREAK = r"\penalty0{}"


def escaped(text: str, unbroken: float = math.inf) -> str:
    """A line may end anywhere in a word that is wider than `unbroken` points."""
    words = []
    for word in _spelled(text).split(" "):
        joint = BREAK if width(word) > unbroken else ""
        words.append(joint.join(_command(character) or character for character in word))
    return re.sub("-(?=-)", "-{}", " ".join(words))


def width(text: str) -> float:
    return sum(WIDTHS.get(character, OTHER_WIDTH) for character in _spelled(text))


def _spelled(text: str) -> str:
    """On one line, with an escape such as \\u732b for each character that TeX's own fonts lack."""
    text = unicodedata.normalize("NFC", re.sub(r"[ \t\r\n]+", " ", text).strip(" "))
    return "".join(each if _command(each) else each.encode("unicode_escape").decode() for each in text)


def _command(character: str) -> str | None:
    if character in SYMBOLS:
        return SYMBOLS[character]
    base, *accents = list(unicodedata.normalize("NFD", character))
    if not (base.isascii() and base.isprintable()):
        return None
    if len(accents) == 1 and accents[0] in ACCENTS:
        letter = r"\i" if base == "i" else base
        return f"\\{ACCENTS[accents[0]]}{{{letter}}}"
    return character if character.isascii() else None
