"""The progress bar of a sweep."""

import contextlib
import io

import pytest

from nvshmem_lab.views.common import live, progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


def written_to(stream):
    with contextlib.redirect_stderr(stream), progress.progress_bar(2, "point") as bar:
        bar.update()
        bar.set_description_str("k: n=8")
    return stream.getvalue()


def test_a_terminal_gets_a_bar_that_is_erased_and_a_file_gets_nothing():
    *_, last_bar, erased = written_to(Terminal()).strip("\r").split("\r")
    assert "k: n=8" in last_bar
    assert "1/2" in last_bar
    assert erased.isspace()
    assert written_to(io.StringIO()) == ""


@pytest.mark.parametrize("fails", [False, True])
def test_a_notebook_gets_a_widget_that_is_closed_at_the_end(monkeypatch, capsys, fails):
    shown = []
    monkeypatch.setattr(progress, "has_widgets", lambda: True)
    monkeypatch.setattr(live, "show_live", shown.append)
    with contextlib.suppress(KeyError), progress.progress_bar(2, "point") as bar:
        bar.update()
        bar.set_description_str("k<b>")
        label, meter, _ = shown[0].children
        assert (meter.value, meter.max) == (1, 2)
        assert "k&lt;b&gt;" in label.value
        assert meter.comm is not None
        if fails:
            raise KeyError
    assert [widget.comm for widget in (*shown, label, meter)] == [None] * 3
    assert capsys.readouterr() == ("", "")
