import re

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import cohawkes as ch
from cohawkes import baselines, evaluation, plots


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_every_model_draws_its_data(fitted):
    model, events = fitted
    assert len(plots.intensity(model, events).lines[1].get_xdata()) == events.lengths.max()
    assert plots.qq(model, events).lines[1].get_ydata().max() == model.residuals(events).max()
    curves = [len(line.get_ydata()) for line in plots.convergence(model).lines]
    assert curves == [count for count in [len(model.report_.history)] if count > 2]
    ax = plots.forecast(model, events, 2, level=0.8)
    assert ax.lines[1].get_ydata()[0] == events.lengths.max() and "80% interval" in legend(ax)


def test_an_exponential_kernel_falls_and_has_the_excitation_as_its_area(people):
    model = ch.Harmless(adaptation="none", parts=()).fit(people.events, people.graph)
    curves = [line.get_xydata().T for line in plots.kernel(model).lines]
    assert all((np.diff(y) <= 0).all() for _, y in curves)
    assert [np.trapezoid(y, x) for x, y in curves] == pytest.approx(model.excitation_, rel=0.12)
    assert len(plots.graph(model, people.graph).collections[0].get_offsets()) == 400


def test_segment_sizes_agree_everywhere(people):
    model = ch.Harmless(4).fit(people.events)
    sizes = model.subjects()["identity"].value_counts().sort_index()
    table = model.segments(people.events, horizon=2)
    assert table["subjects"].to_dict() == sizes.to_dict()
    assert list(model.summary()["share"][sizes.index]) == list(table["share"]) == list(sizes / 400)
    assert legend(plots.identities(model)) == [
        f"segment {k}: {n / 400:.0%}" for k, n in sizes.items()
    ]
    assert table["expected"].sum() == pytest.approx(
        model.forecast(people.events, 2)["expected"].sum()
    )
    assert (table["rate"] * table["subjects"]).sum() * 10 == pytest.approx(people.events.n_events)


def test_totals_show_the_past_the_backtest_and_the_forecast(people):
    events, model = people.events, baselines.GammaPoisson().fit(people.events)
    tried = evaluation.backtest(model, events, [6], 4, 1)
    ax = plots.totals(model, events, 4, 1, backtest=tried)
    actual, then, now = (line.get_ydata() for line in ax.lines)
    assert list(actual) == list(np.histogram(events.time, np.arange(11))[0])
    assert list(then) == list(tried.periods["expected"][:4])
    assert list(now) == list(model.forecast(events, 4, 1, ())["expected"])
    assert legend(ax)[-1] == "forecast, with 90% interval"


def test_a_year_axis_has_whole_years():
    model = ch.Hawkes.from_params(3, 0.3, 1)
    events = model.simulate(2021, 5, start=2018, step=1, random_state=0)
    for ax in (plots.intensity(model, events), plots.forecast(model, events, 1)):
        ax.figure.canvas.draw()
        assert all(re.fullmatch(r"20\d\d", tick.get_text()) for tick in ax.get_xticklabels())


def test_each_part_is_drawn_from_its_table():
    rng = np.random.default_rng(0)
    days = rng.integers(60, size=3000) + rng.normal(0.5, 0.1, 3000)
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")
    model = ch.Hawkes().fit(ch.Events(times, rng.integers(20, size=3000)))
    assert "Kept cycle: activity follows the time of day" in str(model.summary())
    drawn = plots.part(model, "cycle").lines[0].get_ydata()
    assert list(drawn) == list(model.part_table("cycle").iloc[:, 0])
    with pytest.raises(ValueError, match=r"no part 'inbox'; it has .*cycle"):
        plots.part(model, "inbox")


def test_cascade_plots_are_in_order_of_influence(coarse_truth):
    ticks = plots.ranking(coarse_truth.ranking()).get_yticklabels()
    assert [tick.get_text() for tick in ticks] == list("abdc")
    image = plots.excitation(coarse_truth).images[0].get_array()
    assert image[0, 3] == coarse_truth.excitation_[0, 2]


def test_the_network_draws_the_strongest_links():
    edges = pd.DataFrame(
        {"source": list("aabc"), "target": list("abca"), "excitation": [9, 1, 3, 2]}
    )
    ax = plots.network(edges, top=2)
    assert ax.get_title() == "The 2 strongest of 3 links"
    assert sum(getattr(text, "arrow_patch", None) is not None for text in ax.texts) == 2
    assert "no link" in plots.network(edges[:1]).texts[0].get_text()


def words(path):
    return re.sub(r"<[^>]*>", " ", path.read_text().split("<body>")[1])


def test_a_report_opens_with_the_answer_and_admits_a_failed_check(people, tmp_path):
    model = baselines.DMHP(2).fit(people.events)
    ch.write_report(tmp_path / "page", model, people.events, horizon=2, every=0.5)
    text, total = words(tmp_path / "page"), model.forecast(people.events, 2, by=()).iloc[0]
    order = ["Expect about", "How wrong", "Kinds of subject", "What the model found", "Checks"]
    assert sorted(order, key=text.index) == order
    said = re.search(r"Expect about ([\d,]+) events", text)[1]
    assert int(said.replace(",", "")) == pytest.approx(total["expected"], rel=0.005)

    wrong = ch.Hawkes.from_params(0.7, 0, 1)
    ch.write_report(tmp_path / "page", wrong, people.events)
    assert "The model fails the check of fit" in words(tmp_path / "page")
    ch.write_report(tmp_path / "page", wrong, wrong.simulate(10, 50, random_state=0))
    assert "The model passes the check of fit" in words(tmp_path / "page")


def test_tables_show_no_rounding_dust(cascades, tmp_path):
    excitation = np.diag([0.5, 0.2, 0.3, 0.1]) + 3.469e-18
    model = ch.Hawkes.from_params([0.2, 0.1, 0.1, 0.1], excitation, 1, sources=list("abcd"))
    ch.write_report(tmp_path / "page", model, cascades, horizon=1)
    assert not re.search(r"e-1\d|0\.0000000", words(tmp_path / "page") + str(model.summary()))
