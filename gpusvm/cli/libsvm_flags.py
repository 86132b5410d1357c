"""The flags of LIBSVM that no option parser can spell: -wN, -b 0|1 and -h 0|1."""

from collections.abc import Sequence

_SWITCHES = {"-b": "probability", "-h": "shrinking"}


def translate(arguments: Sequence[str]) -> list[str]:
    """The arguments with those flags in their long forms. A bare -h still asks for help.

    >>> translate(["train", "-w-1", "5", "-h", "0", "-b", "1", "data"])
    ['train', '--class-weight=-1=5', '--no-shrinking', '--probability', 'data']
    """
    rest, out = list(arguments), []
    while rest and rest[0] != "--":
        word = rest.pop(0)
        if word in _SWITCHES and rest[:1] in (["0"], ["1"]):
            word = ("--no-" if rest.pop(0) == "0" else "--") + _SWITCHES[word]
        elif word == "-b":
            raise ValueError("-b takes 0 or 1, as in LIBSVM; or write --probability")
        elif word.startswith("-w") and len(word) > 2 and rest:
            word = f"--class-weight={word[2:]}={rest.pop(0)}"
        out.append(word)
    return out + rest
