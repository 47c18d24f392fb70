"""A compiler's command line, in the syntax that GCC and clang share."""

import os

SEARCH_OPTIONS = ("-I", "-isystem", "-iquote", "-idirafter")
FORCED_INCLUDES = ("-include", "-imacros")
MACRO_OPTIONS = ("-D", "-U")
DEPENDENCY_OPTIONS = ("-M", "-Wp,-M")
PREFIX_MAPS = ("-ffile-prefix-map=", "-fdebug-prefix-map=", "-fmacro-prefix-map=", "-fcoverage-prefix-map=")
TARGET_OPTIONS = ("--offload-arch=", "--no-offload-arch=", "--cuda-gpu-arch=", "--no-cuda-gpu-arch=")

_TAKES_A_VALUE = {
    *SEARCH_OPTIONS,
    *FORCED_INCLUDES,
    *MACRO_OPTIONS,
    *("-o", "-x", "-L", "-l", "-MF", "-MT", "-MQ", "-MJ", "-z", "-u", "-T", "-B"),
    *("-include-pch", "-isysroot", "-iprefix", "-iwithprefix", "-iwithprefixbefore", "-ivfsoverlay"),
    "--include",
    *("--sysroot", "-target", "-mllvm", "--param", "--config", "--serialize-diagnostics", "-dumpbase"),
}
_LANGUAGES = {
    ".hip": "hip",
    ".cu": "cuda",
    ".c": "c",
    ".s": "assembler",
    ".S": "assembler-with-cpp",
    **dict.fromkeys((".cc", ".cpp", ".cxx", ".c++", ".C"), "c++"),
}
# A response file that names itself must not be read for ever.
_DEEPEST_RESPONSE_FILE = 20


class Argument:
    """An option with its value, or an input file with its language ("" for an object or a library)."""

    def __init__(self, words: list[str], language: str | None = None) -> None:
        self.words = words
        self.language = language
        self.text = "".join(words)

    def split(self, options: tuple[str, ...]) -> tuple[str, str]:
        """Return the option and its value, or two empty strings if this is none of `options`."""
        for option in options:
            is_another_option = len(self.words) > 1 and self.words[0] != option
            if self.text.startswith(option) and not is_another_option:
                return option, self.text[len(option) :]
        return "", ""


class Command:
    """A compiler and its arguments. Its methods return new commands."""

    def __init__(self, compiler: str, arguments: list[Argument]) -> None:
        self.compiler = compiler
        self.arguments = arguments
        self.sources = [argument for argument in arguments if argument.language]

    @property
    def words(self) -> list[str]:
        return [self.compiler, *(word for argument in self.arguments for word in argument.words)]

    @property
    def source(self) -> str:
        return self.sources[0].text

    @property
    def is_one_hip_source(self) -> bool:
        return len(self.sources) == 1 and self.sources[0].language == "hip"

    @property
    def output(self) -> str:
        if named := self.values("-o"):
            return named[-1]
        return os.path.splitext(os.path.basename(self.source))[0] + ".o"

    def has(self, *options: str) -> bool:
        return any(argument.text in options for argument in self.arguments)

    def starting_with(self, *prefixes: str) -> list[str]:
        return [argument.text for argument in self.arguments if argument.text.startswith(prefixes)]

    def values(self, *options: str) -> list[str]:
        pairs = (argument.split(options) for argument in self.arguments)
        return [value for option, value in pairs if option]

    def without(self, *prefixes: str) -> "Command":
        kept = [argument for argument in self.arguments if not argument.text.startswith(prefixes)]
        return Command(self.compiler, kept)

    def without_exactly(self, *options: str) -> "Command":
        kept = [argument for argument in self.arguments if argument.text not in options]
        return Command(self.compiler, kept)

    def plus(self, *words: str) -> "Command":
        return Command(self.compiler, self.arguments + parse(list(words)))

    def with_defaults(self, *words: str) -> "Command":
        """Put the words before the other options, which therefore win. `sh wrapper.sh` stays together."""
        position = 0
        while position < len(self.arguments) and self.arguments[position].language == "":
            if self.arguments[position].text.startswith("@"):
                break
            position += 1
        before, after = self.arguments[:position], self.arguments[position:]
        return Command(self.compiler, before + parse(list(words)) + after)


def parse(words: list[str]) -> list[Argument]:
    arguments: list[Argument] = []
    forced_language = "none"
    rest = iter(words)
    for word in rest:
        if word in _TAKES_A_VALUE or (word.startswith("-X") and "=" not in word):
            argument = Argument([word, next(rest, "")])
        elif word.startswith("-"):
            argument = Argument([word])
        elif word.startswith("@"):
            argument = Argument([word], "")
        elif arguments and _is_value_of(arguments[-1], word):
            argument = Argument([*arguments.pop().words, word])
        elif forced_language == "none":
            argument = Argument([word], _LANGUAGES.get(os.path.splitext(word)[1], ""))
        else:
            argument = Argument([word], forced_language)
        if argument.text.startswith("-x"):
            forced_language = argument.text[2:]
        arguments.append(argument)
    return arguments


def _is_value_of(earlier: Argument, word: str) -> bool:
    """Return whether the word belongs to the option before it, as in `--std c++17`. An input is a file."""
    if earlier.language is not None or len(earlier.words) > 1 or os.path.splitext(word)[1] in _LANGUAGES:
        return False
    return os.path.isdir(word) or not os.path.exists(word)


def expand_response_files(words: list[str], depth: int = 0) -> list[str]:
    """Replace each @FILE by its words. One that cannot be read stays, for the compiler to report."""
    expanded = []
    for word in words:
        if word.startswith("@") and os.path.isfile(word[1:]) and depth < _DEEPEST_RESPONSE_FILE:
            with open(word[1:], "rb") as stream:
                text = os.fsdecode(stream.read().removeprefix(b"\xef\xbb\xbf"))
            expanded += expand_response_files(split_words(text), depth + 1)
        else:
            expanded.append(word)
    return expanded


def split_words(text: str, keep_empty: bool = False) -> list[str]:
    """Split as the compilers do: quotes group, and a backslash escapes, also between quotes.

    A response file cannot hold an empty word, but a job can.
    """
    words = []
    word = quote = ""
    was_quoted = False
    characters = iter(text + " ")
    for character in characters:
        if character == "\\":
            word += next(characters, "")
        elif character == quote:
            quote = ""
        elif quote:
            word += character
        elif character in "'\"":
            quote, was_quoted = character, True
        elif character in " \t\r\n":
            if word or (was_quoted and keep_empty):
                words.append(word)
            word, was_quoted = "", False
        else:
            word += character
    if word:
        # The text ends inside quotes.
        words.append(word[:-1])
    return words
