"""The line where a person writes a message, or answers an approval."""

from collections.abc import Callable

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.document import Document
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.layout import BufferControl, Dimension, Window
from prompt_toolkit.layout.processors import HighlightIncrementalSearchProcessor
from prompt_toolkit.widgets import SearchToolbar

_ANSWERS = {"y": True, "yes": True, "n": False, "no": False}
_MOST_ROWS = 12


class Editor:
    """An answer is a whole word and Enter, typed after its question appeared.

    So a person who is still writing their next message approves nothing by accident. Their draft is set aside.
    """

    def __init__(
        self, buffer: Buffer, on_message: Callable[[str], bool], on_answer: Callable[[str, bool], object]
    ) -> None:
        """`on_message` says whether it took the text. `on_answer` gets an approval's id, and whether to allow it."""
        self.buffer, self._on_message, self._on_answer = buffer, on_message, on_answer
        self._question = self._draft = ""
        self.search_bar = SearchToolbar()
        keys = KeyBindings()
        keys.add("enter")(self._on_enter)
        keys.add("escape", "enter")(lambda _: buffer.insert_text("\n"))
        control = BufferControl(
            buffer,
            key_bindings=keys,
            input_processors=[HighlightIncrementalSearchProcessor()],
            search_buffer_control=self.search_bar.control,
            preview_search=True,
        )
        self.window = Window(
            control,
            height=Dimension(min=1, max=_MOST_ROWS),
            dont_extend_height=True,
            wrap_lines=True,
            get_line_prefix=self._margin,
        )

    def ask(self, approval_id: str) -> None:
        """Empty when there is no question."""
        if approval_id == self._question:
            return
        if not self._question or self.buffer.text.strip().lower() not in _ANSWERS:
            self._draft += self.buffer.text
        self._question = approval_id
        self.buffer.reset()
        if not approval_id:
            draft, self._draft = self._draft, ""
            self.hand_back(draft)

    def hand_back(self, text: str) -> None:
        """Put text that was not sent ahead of what is being typed."""
        if self._question:
            self._draft = "\n".join(filter(None, [text, self._draft]))
        elif text:
            self.buffer.document = Document("\n".join(filter(None, [text, self.buffer.text])))

    def _margin(self, line: int, wraps: int) -> StyleAndTextTuples:
        if line or wraps:
            return [("", "  ")]
        return [("bold ansiyellow", "Allow once? [y/n, Enter] ")] if self._question else [("bold", "> ")]

    def _on_enter(self, _: KeyPressEvent) -> None:
        buffer, text = self.buffer, self.buffer.text
        if self._question and not text.startswith("/"):
            buffer.reset()
            if (allow := _ANSWERS.get(text.strip().lower())) is None:
                self._draft += text
            else:
                self._on_answer(self._question, allow)
        elif buffer.document.text_before_cursor.endswith("\\"):
            buffer.delete_before_cursor()
            buffer.insert_text("\n")
        elif text.strip() and self._on_message(text):
            buffer.reset(append_to_history=True)
