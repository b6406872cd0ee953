"""One sitting at JupyterLab. Starting it takes seconds, so the steps share one test."""

import re

import nbformat

from nvshmem_lab import tutorials

NOT_FOUND = "model not found"
WIDGET_OUTPUTS = ".jp-OutputArea-output.lm-Panel"

TIMES = """\
%%cuda_kernel --no-launch
#include <nvshmem.h>

__global__ void times(int* product, int n) { *product = 1001 * n * (nvshmem_my_pe() + 1); }
"""
ENDLESS = """\
%%cuda_kernel
__global__ void endless(volatile int* count) { while (true) *count = *count + 1; }
"""


def test_a_sitting(lab, tmp_path):
    lab.command("notebook:run-all-cells")
    assert lab.errors() == []
    first = lab.cells.filter(has=lab.page.locator(".cm-content", has_text="void who_am_i")).first

    each_pe_has_a_card(lab)
    cuda_is_highlighted(lab, first)
    names_are_completed(lab)
    a_slider_launches_again(lab)
    a_hung_cell_can_be_interrupted(lab)
    only_our_dead_views_are_hidden(lab, next(tmp_path.glob("*.ipynb")))
    every_image_of_the_course_loads(lab, tmp_path / "course")


def each_pe_has_a_card(lab):
    cards = lab.run("%pes 4\nwho_am_i[1, 1]()").locator(".nvshmem-lab .nvshmem-lab-card")
    lab.expect(cards).to_have_text([re.compile(rf"my_pe = {pe}\D*n_pes = 4") for pe in range(4)])
    lab.expect(cards.last).to_be_visible()


def cuda_is_highlighted(lab, cell):
    def token(cell, text):
        return cell.locator(".cm-line span").get_by_text(text, exact=True).first

    keyword, comment = map(lab.theme_colour, ["keyword", "comment"])
    lab.expect(token(cell, "__global__")).to_have_css("color", keyword)
    lab.expect(token(cell, "who_am_i")).to_have_css("color", lab.theme_colour("def"))

    # Each line is a comment in only one of the languages.
    cell = lab.append("%cuda_header a.cuh\n#pragma once\n// a remark")
    lab.command("notebook:enter-edit-mode")
    lab.page.keyboard.press("Control+Home")
    for key, comments in [("%", "// a remark"), ("Backspace", "#pragma once")]:
        lab.page.keyboard.press(key)
        lab.expect(token(cell, comments)).to_have_css("color", comment)
    lab.expect(token(cell, "// a remark")).to_have_count(0)


def names_are_completed(lab):
    lab.append("%%cuda_kernel\nnvshmem_float_p")
    lab.command("notebook:enter-edit-mode")
    lab.page.keyboard.press("Control+End")
    lab.page.keyboard.press("Tab")
    first = lab.page.locator(".jp-Completer-item:visible").first
    lab.expect(first).to_contain_text("void (dest, value, pe)")
    assert first.evaluate("row => row.scrollHeight <= row.clientHeight"), "the signature wraps"
    lab.page.keyboard.press("Escape")
    lab.page.keyboard.press("Shift+Tab")
    lab.expect(lab.page.locator(".jp-Tooltip")).to_contain_text("Writes one value")
    lab.page.keyboard.press("Escape")


def a_slider_launches_again(lab):
    lab.run("import nvshmem_lab as nl")
    lab.run(TIMES)
    live = lab.run("nl.interact(times[1, 1], n=(0, 10))").locator(".nvshmem-lab")
    last_pe = live.locator(".nvshmem-lab-card").last
    lab.expect(last_pe).to_contain_text("product = 40040")
    live.get_by_role("slider").press("ArrowLeft")
    lab.expect(last_pe).to_contain_text("product = 36036")


def a_hung_cell_can_be_interrupted(lab):
    cell = lab.append(ENDLESS)
    lab.start("notebook:run-cell")
    lab.expect(cell.locator(WIDGET_OUTPUTS).last).to_contain_text(
        re.compile(r"after \d+ s: PEs 0-3")
    )
    lab.command("notebook:interrupt-kernel")
    lab.expect(cell.locator(".jp-OutputArea")).to_contain_text("KeyboardInterrupt")
    after = lab.run("times[1, 1](n=7)")
    lab.expect(after.locator(".nvshmem-lab-card").last).to_contain_text("product = 28028")


def only_our_dead_views_are_hidden(lab, path):
    foreign = lab.run("import ipywidgets\nipywidgets.Button(description='not ours')")
    cards = lab.page.locator(".nvshmem-lab-card:visible")
    widgets = lab.page.locator(f".jp-OutputArea-child:has(> {WIDGET_OUTPUTS}):visible")
    result = lab.page.locator(".jp-RenderedHTML table:visible", has_text="28028")

    lab.command("docmanager:save")
    assert "not ours" in nbformat.read(path, as_version=4).cells[-1].source
    lab.open(path.name)
    lab.expect(cards.last).to_contain_text("product = 28028")  # the kernel still has them
    lab.expect(lab.page.locator(f"{WIDGET_OUTPUTS}:visible", has_text=NOT_FOUND)).to_have_count(0)

    lab.restart_kernel()
    lab.expect(widgets).to_have_text([re.compile("not ours")])
    lab.expect(result).to_be_visible()

    lab.open(path.name)
    lab.expect(foreign).to_contain_text(NOT_FOUND)
    lab.expect(widgets).to_have_count(1)
    lab.expect(result).to_be_visible()


def count_images(cell):
    if cell.cell_type == "markdown":
        return len(re.findall(r"!\[|<img", cell.source))
    bundles = [output.get("data", {}) for output in cell.get("outputs", [])]
    return sum(any(kind.startswith("image/") for kind in bundle) for bundle in bundles)


def every_image_of_the_course_loads(lab, folder):
    """The copies that a user gets, joined into one notebook so that only one kernel starts."""
    notebooks = [nbformat.read(path, as_version=4) for path, _ in tutorials.copy_to(folder)]
    cells = [cell for notebook in notebooks for cell in notebook.cells if count_images(cell)]
    assert {cell.cell_type for cell in cells} == {"markdown", "code"}
    for number, cell in enumerate(cells):
        cell.id = f"cell-{number}"
    joined = nbformat.v4.new_notebook(cells=cells, metadata=notebooks[0].metadata)
    nbformat.write(joined, folder / "images.ipynb")
    lab.open(f"{folder.name}/images.ipynb")

    tab = lab.page.get_by_role("tabpanel", name="images.ipynb")  # the first notebook is open too
    images = tab.locator(".jp-RenderedMarkdown img, .jp-OutputArea img")
    lab.expect(images).to_have_count(sum(map(count_images, cells)))
    for image in images.all():
        image.scroll_into_view_if_needed()
        lab.expect(image).to_have_js_property("complete", True)
        assert image.evaluate("image => image.naturalWidth") > 0, image.get_attribute("alt")
