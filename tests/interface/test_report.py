import os
import shutil

import numpy as np
import pytest
from matplotlib import pyplot

import phylocause as pc

BROWSER = os.environ.get("CHROMIUM") or next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
)
AWKWARD = "<script>document.title='run'</script>$x^{$ 猿"


@pytest.fixture(scope="module")
def awkward_fit():
    tree = pc.simulate.two_clades(10, shape="yule", seed=1)
    tree = tree.rename({"a1": f"a {AWKWARD}"})
    traits = pc.simulate.traits(tree, "x; y", jumps=[(tree.tips[10:], {"x": 25, "y": 20})], seed=1).traits
    traits = traits.rename(columns={"x": "<b>$x^{$"}).assign(diet=np.resize([AWKWARD, "leaf", "fruit"], 20))
    return pc.Model("`<b>$x^{$` + diet -> y", pc.Study(tree, traits)).fit(seed=7)


@pytest.mark.filterwarnings("ignore:Glyph")
@pytest.mark.parametrize(("kind", "n_axes"), [("overview", 7), ("tree", 4), ("scatter", 3), ("graph", 1)])
def test_each_plot_draws_whatever_the_names(awkward_fit, kind, n_axes):
    figure = awkward_fit.plot(kind)
    figure.canvas.draw()
    assert len(figure.axes) == n_axes
    pyplot.close(figure)


def test_the_graph_says_that_its_effects_are_standardised(awkward_fit):
    figure = awkward_fit.plot("graph")
    pyplot.close(figure)
    assert "standardised" in figure.get_supxlabel()


def test_a_notebook_shows_the_verdict_and_escapes_names(awkward_fit):
    html = awkward_fit._repr_html_()
    assert "&lt;b&gt;$x^{$ -&gt; y is singular" in html
    assert "<script" not in html
    assert "<html" not in html


def test_the_report_in_a_browser(awkward_fit, tmp_path):
    if not BROWSER:
        assert not os.environ.get("PHYLOCAUSE_REQUIRE_BROWSER"), "no browser was found"
        pytest.skip("there is no Chromium here")
    from playwright.sync_api import sync_playwright

    large = pc.Model("x -> y", pc.simulate.worst_case(1000, clade_size=2500, shape="yule", slope=0.5, seed=1)).fit(
        seed=7
    )
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=BROWSER)
        for fit, words in ((awkward_fit, AWKWARD), (large, "5,000 species")):
            path, requests = fit.report(tmp_path / "report.html"), []
            assert path.stat().st_size < 2_000_000
            page = browser.new_page(viewport={"width": 420, "height": 800})
            page.on("request", lambda request, requests=requests: requests.append(request.url))
            page.goto(path.as_uri())

            assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
            assert page.locator("script, b").count() == 0
            assert page.evaluate("[...document.images].map(image => image.naturalWidth > 200)") == [True] * 3
            assert page.evaluate("document.documentElement.scrollWidth <= window.innerWidth")
            assert page.locator(".callout strong").first.inner_text() in fit.summary()
            text = page.inner_text("body")
            for expected in (words, "Dropped or assumed", "R-hat", "seed 7", f"PyMC {fit.versions['PyMC']}"):
                assert expected in text
        browser.close()
