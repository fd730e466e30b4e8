"""Turning a fuzzer's bytes into JSON that a parser might act on.

Random bytes are hardly ever JSON, and random keys are never the ones that a parser looks for. So keys and values are
drawn from the strings in the parser's own source.
"""

import ast
import functools
import inspect
import json

ODD_VALUES = [None, True, 0, -1, 1, 1.5, 2**64, 1e308, float("nan"), "", " ", "\0", "\ud800", "{", "é" * 300, [], {}]


class Choices:
    def __init__(self, data):
        self._data = iter(data)

    def below(self, limit):
        return (next(self._data, 0) + (next(self._data, 0) << 8 if limit > 256 else 0)) % limit

    def one_of(self, options):
        return options[self.below(len(options))]

    def text(self, pieces, most=12):
        return "".join(self.one_of(pieces) for _ in range(self.below(most + 1)))

    def value(self, words, depth):
        match self.below(6 if depth else 3):
            case 0:
                return self.one_of(ODD_VALUES)
            case 1 | 2:
                return self.one_of(words)
            case 3:
                return [self.value(words, depth - 1) for _ in range(self.below(3))]
        return self.record(words, depth - 1)

    def record(self, words, depth=4):
        return {self.one_of(words): self.value(words, depth) for _ in range(self.below(5))}

    def spoilt(self, value, words):
        """A good value, with a few of its parts replaced or dropped."""
        if self.below(12) == 1:
            return self.value(words, 2)
        if isinstance(value, dict):
            return {key: self.spoilt(each, words) for key, each in value.items() if self.below(24) != 1}
        return [self.spoilt(each, words) for each in value] if isinstance(value, list) else value

    def lines(self, samples, words):
        """Each is a line of JSON: a spoilt sample, or a record made of `words`."""
        for _ in range(self.below(8) + 1):
            record = self.spoilt(self.one_of(samples), words) if self.below(4) != 1 else self.record(words)
            yield json.dumps(record).encode()


@functools.cache
def words_of(*modules):
    nodes = (node for module in modules for node in ast.walk(ast.parse(inspect.getsource(module))))
    strings = {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}
    return sorted(each for each in strings if 0 < len(each) < 40 and " " not in each)
