"""Masks what looks like a credential, since runs and their reports get attached to bug reports.

A value is known by the name that it is given to, by its place in a URL, or by a well-known prefix. Masking
too much only makes a suggested command need an edit, so a doubtful value is masked. But GPU programs have
many options like `--max-tokens` and `--key-bits`, so `token` and `key` count only at the end of an option.
"""

import re
from collections.abc import Sequence

MASK = "***"

_NAME_END = (
    r"(?:(?:secret|passw(?:or)?d|passphrase|credential|api[_-]?key|(?-i:_TOKEN_|_KEY_))[\w.-]{0,40}"
    r"|(?:token|key|cookie|authorization|(?<![a-z])(?:pass|pwd?|auth|creds|pat|sig|signature))(?:[_-]?\d{1,3})?)"
)
_OPTION = rf"--?[\w.-]{{0,60}}{_NAME_END}"
_SCHEME = r"(?:(?:bearer|basic|token) +)?"  # Of an HTTP header.
# In quotes, in escaped quotes, or up to where a shell or a URL would end it.
_VALUE = rf"""{_SCHEME}(?:"[^"]*"?|'[^']*'?|\\"[^"]*"?|(?:\\ |[^\s"'&;])+)"""
_PREFIXES = (
    r"hf_|sk-|[sr]k_(?:live|test)_|gh[pousr]_|github_pat_|glpat-|xox[abprs]-|nvapi-|wandb_v1_"
    r"|AKIA|ASIA|AIza|eyJ"
)

# In each, the first group stays and the rest of the match is masked.
_IN_TEXT = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(://[^\s:/]{0,256}:)[^\s]{0,1024}(?=@)",  # pg://user:PASSWORD@host
        r"(://)[^\s:/@]{1,1024}(?=@)",  # https://TOKEN@host
        r"((?<![^\s=\"'])[\w.-]{1,256}:)[^\s:/@]{1,1024}(?=@(?!sha256:)\w)",  # user:PASSWORD@host
        rf"""((?<![^\s=])["'][\w.-]{{0,100}}{_NAME_END}(?:=|: ))[^"']+""",  # "NAME=VALUE WITH SPACES"
        rf"""({_NAME_END}\\?["']? ?(?:=|:(?!:)) ?)(?![*]{{3}}){_VALUE}""",  # NAME=VALUE, "name": "VALUE"
        rf"((?<!\S){_OPTION}\s+)(?!--){_VALUE}",  # --name VALUE
        r"((?<!\S)(?:-u|--user)[= ][^\s:]{1,256}:)(?!\d+(?!\S))\S+",  # --user name:PASSWORD, but not uid:gid
        rf"()(?<![\w-])(?-i:{_PREFIXES})(?=[\w-]{{0,64}}[A-Za-z0-9]{{16}})[\w.-]+",
    )
]
_ASSIGNMENT = re.compile(rf"([\w.=-]{{0,200}}?{_NAME_END}=|cookie: ?).+", re.IGNORECASE | re.DOTALL)
_SECRET_OPTION = re.compile(_OPTION, re.IGNORECASE)
_SCRIPT_OPTION = re.compile(r"-[a-z]{0,4}c")  # As in `bash -lc SCRIPT`.


def masked_text(text: str) -> str:
    for pattern in _IN_TEXT:
        text = pattern.sub(rf"\1{MASK}", text)
    return text


def masked_command(command: Sequence[str]) -> list[str]:
    return [_masked_word(word, before) for before, word in zip(["", *command], command, strict=False)]


def _masked_word(word: str, before: str) -> str:
    """A value that fills its word is masked to the word's end, spaces and all."""
    if _SECRET_OPTION.fullmatch(before) and not word.startswith("--"):
        return MASK
    if before in ("-u", "--user"):
        return masked_text(f"-u {word}").removeprefix("-u ")
    if not _SCRIPT_OPTION.fullmatch(before) and (assignment := _ASSIGNMENT.fullmatch(word)):
        return assignment[1] + MASK
    return masked_text(word)
