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
_ALWAYS = ("a", "always")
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
        self._on_always: Callable[[str], object] | None = None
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

    def ask(self, approval_id: str, on_always: Callable[[str], object] | None = None) -> None:
        """The id is empty when there is no question. With `on_always`, "always" is an answer too."""
        if approval_id == self._question:
            return
        if not self._question or self.buffer.text.strip().lower() not in (*_ANSWERS, *_ALWAYS):
            self._draft += self.buffer.text
        self._question, self._on_always = approval_id, on_always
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
        if not self._question:
            return [("bold", "> ")]
        return [("bold ansiyellow", f"Allow once? [y/n{', or a for always' if self._on_always else ''}, Enter] ")]

    def _on_enter(self, _: KeyPressEvent) -> None:
        buffer, text = self.buffer, self.buffer.text
        if self._question and not text.startswith("/"):
            buffer.reset()
            typed = text.strip().lower()
            if typed in _ANSWERS:
                self._on_answer(self._question, _ANSWERS[typed])
            elif typed in _ALWAYS and self._on_always:
                self._on_always(self._question)
            else:
                self._draft += text
        elif buffer.document.text_before_cursor.endswith("\\"):
            buffer.delete_before_cursor()
            buffer.insert_text("\n")
        elif text.strip() and self._on_message(text):
            buffer.reset(append_to_history=True)
