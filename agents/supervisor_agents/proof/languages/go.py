import re
from collections.abc import Iterator

import tree_sitter_go
from tree_sitter import Node

from supervisor_agents.proof.languages.language import WRONG_VALUE, Definition, Edit, Language, field, of_type
from supervisor_agents.shell.syntax import text_of


class Go(Language):
    is_typed = True

    def grammar(self) -> object:
        return tree_sitter_go.language()

    def tests(self, root: Node) -> Iterator[Definition]:
        return (each for each in self.functions(root) if re.match(r"Test(?!Main$)|Example", each.name))

    def functions(self, root: Node) -> Iterator[Definition]:
        for node in of_type(root, "function_declaration", "method_declaration"):
            name, body = text_of(field(node, "name")), node.child_by_field_name("body")
            receiver = "".join(text_of(each) for each in of_type(field(node, "receiver"), "type_identifier"))
            if body and name != "init":
                full_name = f"{receiver}.{name}" if node.type == "method_declaration" else name
                yield Definition(name, full_name, node.start_byte, body)

    def emptying(self, function: Definition) -> Edit:
        # The rest stays, or its imports would be unused.
        return Edit.inserting(function.body.start_byte + 1, b'\npanic("not written")\n')

    def failing(self, test: Definition) -> list[Edit]:
        parameters = text_of(field(test.body.parent or test.body, "parameters"))
        taken = re.fullmatch(r"\(([^_\W]\w*) \*testing\.T\)", parameters)
        if not taken:
            return []
        return [Edit.inserting(test.body.end_byte - 1, b"\t%b.Error(%b)\n" % (taken[1].encode(), WRONG_VALUE))]
