"""A window that shows pictures."""

import os
import sys
from contextlib import suppress

from PIL import Image

from rlgym_sb3.common.errors import UsageError

_WITHOUT_A_SCREEN = "Record a file in its place, as with --video out.mp4."


def require_display(need: str) -> None:
    if sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        raise UsageError(f"{need} needs a display, and DISPLAY is not set. {_WITHOUT_A_SCREEN}")


class Window:
    """Escape or its own button closes it."""

    def __init__(self, title: str) -> None:
        require_display("A window")
        try:
            import tkinter

            from PIL import ImageTk
        except ImportError:
            raise UsageError(
                f"A window needs Python's tkinter, which Debian calls python3-tk. {_WITHOUT_A_SCREEN}"
            ) from None
        try:
            self._root = tkinter.Tk()
        except tkinter.TclError as error:
            raise UsageError(f"A window cannot be opened: {error}. {_WITHOUT_A_SCREEN}") from None
        self.is_open = True
        self._root.title(title)
        self._root.resizable(False, False)
        self._root.protocol("WM_DELETE_WINDOW", self.close)
        self._root.bind("<Escape>", lambda _: self.close())
        self._label = tkinter.Label(self._root, borderwidth=0, padx=0, pady=0)
        self._label.pack()
        self._photo: ImageTk.PhotoImage | None = None

    def show(self, picture: Image.Image) -> None:
        """Does nothing once it has been closed."""
        from PIL import ImageTk

        if not self.is_open:
            return
        if self._photo is not None and (self._photo.width(), self._photo.height()) == picture.size:
            self._photo.paste(picture)
        else:
            self._photo = ImageTk.PhotoImage(picture, master=self._root)
            self._label.configure(image=self._photo)
        self._root.update()

    def close(self) -> None:
        import tkinter

        self.is_open, self._photo = False, None
        with suppress(tkinter.TclError):  # It is gone already.
            self._root.destroy()
