import contextlib

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import nvshmem_lab as nl
from nvshmem_lab.notebook.launch_line import split_launch

spaces = st.sampled_from(["", " ", "  ", "\t"])
names = st.builds(
    str.__add__,
    st.sampled_from(["k", "_k2", "a::b", "::k", "größe"]),
    st.sampled_from(["", "<int>", "<vec<int>, 4>", "<a<b<c>>>", "<'x'>", "<(2 > 1)>", "<1 << 3>"]),
)
flags = st.lists(st.sampled_from(["--quiet", "--pes 4", "-D 'X=<<<'", '-D "Y=a>b"', "--as r"]))
awkward_text = st.lists(st.sampled_from([*"()'\"#,;\\ a{$", ">>>", "<<<"])).map("".join)
expressions = st.recursive(
    st.integers(0, 9).map(str) | awkward_text.map(lambda text: f"len({text!r})") | st.just("n"),
    lambda inner: st.builds(
        str.format,
        st.sampled_from(["({}>>{})", "{} + {}", "max({}, {})", "[{}, {}][0]", "int({}>{})"]),
        inner,
        inner,
    ),
    max_leaves=4,
)


@given(
    names,
    st.lists(expressions, min_size=2, max_size=3),
    st.lists(expressions, max_size=3),
    st.dictionaries(st.sampled_from(["x", "n"]), expressions),
    flags,
    flags,
    spaces,
)
def test_a_launch_comes_back_as_it_was_written(name, shape, positional, named, before, after, gap):
    arguments = ", ".join([*positional, *(f"{key}={text}" for key, text in named.items())])
    launch = f"{name}{gap}<<<{gap}{', '.join(shape)}{gap}>>>{gap}({arguments})"
    found, rest = split_launch(" ".join([*before, launch, *after]))

    def value(text):
        return eval(text, {"n": 3})

    assert found.kernel == name
    assert rest.split() == " ".join(before + after).split()
    assert found.evaluate({"n": 3}) == (
        tuple(map(value, shape)),
        tuple(map(value, positional)),
        {key: value(text) for key, text in named.items()},
    )


pieces = st.sampled_from([*"<>(),'\"#*=;k1 \0\n\ud800", "<<<", ">>>", "k<<<1,1", "k<<<1,1>>>("])


@given(st.lists(pieces, max_size=12).map("".join))
@example("k<<<1, 1>>>(" + "-" * 20_000 + "1)")
@example("k<<<1, 1>>>(" + "1+" * 20_000 + "1)")
def test_any_line_is_split_or_refused(line):
    with contextlib.suppress(nl.ArgumentError):
        launch, rest = split_launch(line)
        if launch is None:
            assert rest == line
        else:
            assert all(part in line for part in launch)
            launch.evaluate({"k": 1})


@pytest.mark.parametrize("line", ["k<<<1, 1>>>(x # a remark)", "k<<<1, 1)#>>>()"])
def test_a_comment_cannot_close_a_launch(line):
    with pytest.raises(nl.ArgumentError):
        split_launch(line)
